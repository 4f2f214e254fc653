"""Poses over time: their history, their extrapolation, and their text files."""
