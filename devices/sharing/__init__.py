"""Nreal's Sharing protocol."""
