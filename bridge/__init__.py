"""The application: its commands, its processes, and the frame path."""
