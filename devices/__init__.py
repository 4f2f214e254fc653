"""Talks to equipment and emits plain samples."""
