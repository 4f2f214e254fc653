"""The live process. It reads the cameras, drives the frame pipeline, and makes the recordings and streams."""
