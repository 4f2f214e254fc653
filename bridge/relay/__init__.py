"""The process between the glasses and the bus."""
