"""The ruler on each printed sheet. It has its own module, so that options can use it without loading OpenCV."""

RULER_CM = 10
