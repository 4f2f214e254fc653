"""Draws virtual content as a real lens would see it."""
