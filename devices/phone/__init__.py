"""A phone's browser as the camera. docs/http.md describes what it sends."""
