"""Units of time. All times are integer nanoseconds, so 5 ms is `5 * MILLISECOND`."""

MICROSECOND = 1_000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000
