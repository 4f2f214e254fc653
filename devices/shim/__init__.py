"""The shim's extension to Sharing, which docs/extension.md specifies."""
