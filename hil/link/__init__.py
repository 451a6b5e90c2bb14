"""The serial line: frames, messages, retries and ports."""
