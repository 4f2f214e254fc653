"""Landmarks, markers and their projection."""
