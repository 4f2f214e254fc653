"""Paints the printed anchor and the spare markers out of the picture."""
