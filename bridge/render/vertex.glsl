#version 330

uniform mat4 anchor_from_model;
uniform mat3 normal_matrix;
uniform mat4 clip_from_anchor;

in vec3 position;
in vec3 normal;
in vec2 uv;
in vec4 color;

out vec3 at;
// Sampled inside the triangle: at a multisampled edge, the pixel's centre may lie outside it.
centroid out vec3 facing;
centroid out vec4 paint;
out vec2 texel;

void main() {
    vec4 placed = anchor_from_model * vec4(position, 1.0);
    at = placed.xyz;
    facing = normal_matrix * normal;
    paint = color;
    texel = uv;
    gl_Position = clip_from_anchor * placed;
}
