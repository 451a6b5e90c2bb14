"""Supervised learning: a policy from examples or from a teacher."""
