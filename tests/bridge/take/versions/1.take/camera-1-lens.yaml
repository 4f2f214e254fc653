%YAML:1.0
---
# A lens written by nreal-observer.
format_version: 1
image_width: 640
image_height: 360
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 500.0, 0.0, 319.5, 0.0, 500.0, 179.5, 0.0, 0.0, 1.0 ]
fisheye_model: 0
distortion_model: plumb_bob
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ 0.0, 0.0, 0.0, 0.0, 0.0 ]
