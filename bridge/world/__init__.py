"""The state of the headsets and their objects, at any time."""
