"""Sends the finished picture on as it is made: to RTMP and SRT servers, and to a system virtual camera."""
