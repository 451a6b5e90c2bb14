"""Designing the guard, which notices that the readings no longer answer to the drive."""
