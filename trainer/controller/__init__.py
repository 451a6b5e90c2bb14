"""A controller in floating point: signals, the signal chain, and the policy inside it."""
