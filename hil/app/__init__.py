"""The firmware that drives a rig, and the host's side of it."""
