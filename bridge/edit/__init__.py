"""Makes a video again from a take, with hindsight and with whatever the user changes."""
