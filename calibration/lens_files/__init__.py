"""Reads and writes lens files."""
