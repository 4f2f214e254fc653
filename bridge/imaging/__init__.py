"""2D layers, masks and warps."""
