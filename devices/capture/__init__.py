"""Reads webcams, network streams, played files and microphones."""
