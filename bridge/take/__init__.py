"""Writes and reads takes: the folders that hold a recording's inputs."""
