"""The shim's extension to Sharing, which docs/reference/protocols.md specifies."""
