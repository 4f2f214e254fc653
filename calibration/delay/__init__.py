"""Finds the time between two clocks from motion that both saw."""
