"""The process between the camera and the video."""
