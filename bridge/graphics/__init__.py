"""Draws virtual content with OpenGL, as a real lens would see it."""
