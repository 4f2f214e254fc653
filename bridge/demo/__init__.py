"""Generated footage and content for `nreal-observer demo`."""
