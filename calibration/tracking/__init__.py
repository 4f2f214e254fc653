"""Locates a camera against the printed anchor, by visual SLAM. See docs/internals/tracker.md."""
