"""The phone page, the dashboard, the clean feed, and the HTTP calls behind them."""
