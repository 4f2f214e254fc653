"""Sends the programme out live: to RTMP and SRT servers, and to a system virtual camera."""
