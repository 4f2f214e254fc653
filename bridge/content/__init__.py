"""Chooses what is drawn for each object."""
