"""The take: a recording's inputs, kept so that it can be made again. docs/takes.md describes the format."""
