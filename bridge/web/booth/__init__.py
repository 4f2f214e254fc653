"""A booth with nobody at the laptop: automatic takes, replays on the audience's screen, and the visitors' links."""
