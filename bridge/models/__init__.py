"""3D models as plain arrays."""
