"""A server for Nreal's Sharing protocol, by which apps on the glasses share objects."""
