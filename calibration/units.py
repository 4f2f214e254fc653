"""Time is integer nanoseconds. Multiply by these to get there."""

MILLISECOND = 1_000_000
SECOND = 1_000_000_000
