"""What a real camera does to its pictures: measures it in footage, and does the same to the content."""
