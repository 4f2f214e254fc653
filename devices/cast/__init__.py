"""Video and sound that the glasses send: RTP, and the control messages of Nreal's own cast."""
