"""Linear feedback: analysis by frequency, a first design, and reference models."""
