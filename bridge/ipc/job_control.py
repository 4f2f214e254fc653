"""The bytes that the service writes to the standard input of a job that it has started. Closing that input ends it."""

PAUSE, RESUME = b"p", b"r"
