"""Addresses, ports, URLs, TLS and round-trip time."""
