"""The HTTP calls of the page on which a take is put right by eye."""
