"""The frame and sound types, and the decoding of video and sound."""
