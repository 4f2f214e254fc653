"""The corners that a logo can lie in. The command line needs them, and must not load NumPy as `logo` does."""

CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")
