"""The benchmarks that `scripts/bench.py` runs, and what they share. They may import tests/support."""
