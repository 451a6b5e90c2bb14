"""Turning a floating-point controller into an integer program."""
