"""Starts, watches and restarts the relay and the studio."""
