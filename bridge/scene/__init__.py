"""Reads, watches and writes the scene file."""
