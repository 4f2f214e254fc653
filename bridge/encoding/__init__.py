"""Encodes H.264 and AAC, and writes MP4 files."""
