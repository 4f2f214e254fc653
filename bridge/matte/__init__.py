"""Finds each person's matte in a picture, so that they can hide the content that is behind them."""
