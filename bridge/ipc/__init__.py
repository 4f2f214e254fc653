"""The messages that the processes send each other, and the pipes that carry them."""
