"""Solves the camera path of a whole recording."""
