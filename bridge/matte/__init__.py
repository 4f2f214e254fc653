"""Finds the wearer's outline in a picture, so that they can hide what is behind them."""
