"""Basics for all three top-level packages: errors, units, bounded containers, and reading and writing files."""
