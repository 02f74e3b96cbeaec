"""The profile `terminal`."""
