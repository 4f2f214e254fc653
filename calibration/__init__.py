"""Geometry and time. No sockets, threads or clock reads."""
