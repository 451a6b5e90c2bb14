"""Building firmware with PlatformIO, and putting it on a board."""
