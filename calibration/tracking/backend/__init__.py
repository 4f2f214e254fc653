"""The SLAM back end: keyframes and bundle adjustment."""
