"""The search for the fastest program that is accurate enough."""
