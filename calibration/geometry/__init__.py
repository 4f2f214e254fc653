"""Poses, axes and the camera model."""
