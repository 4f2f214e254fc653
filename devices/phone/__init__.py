"""Parses, checks and decodes what a phone's browser sends when it is the camera, and pairs the phones."""
