"""Draws the sheets to print, and the picture that the glasses track."""
