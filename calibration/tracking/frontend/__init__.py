"""The SLAM front end: turns a frame into observations and a pose."""
