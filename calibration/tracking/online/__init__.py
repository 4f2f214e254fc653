"""Locates the camera in each frame as it arrives."""
