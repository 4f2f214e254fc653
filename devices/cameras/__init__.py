"""Sources of pictures, each with its capture time."""
