"""What the product writes."""
