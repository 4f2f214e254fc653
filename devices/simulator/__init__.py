"""Simulated glasses, which run a stock app or an app with the shim."""
