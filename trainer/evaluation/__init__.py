"""Judging a controller: scores, step responses, margins and the verdict."""
