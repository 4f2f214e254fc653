"""The frame path, from a camera frame to the finished picture. It uses no clock, thread or socket."""
