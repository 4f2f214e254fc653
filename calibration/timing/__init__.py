"""Converts other clocks' times to this machine's clock."""
