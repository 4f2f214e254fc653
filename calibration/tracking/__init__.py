"""Locates a camera against the printed anchor."""
