"""The room map: keyframes that outlast a run, and their file."""
