"""Renders a take again, with the camera's path solved offline and with whatever the user changes."""
