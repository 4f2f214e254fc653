"""The learned matte: finds and outlines people with MediaPipe's pose models, from any camera."""
