"""Comparing a chip with the Python reference."""
