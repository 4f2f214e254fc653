#version 330
// VARIANT: the painter defines its switches here. Software OpenGL runs both sides of a branch.

uniform vec4 base_color;
uniform sampler2D base_texture;
uniform vec3 emissive;
uniform float roughness;
uniform float opacity;
uniform float own_alpha;  // 1 where the material blends, 0 where it ignores its alpha
uniform float alpha_cutoff;
uniform vec3 eye;

in vec3 at;
centroid in vec3 facing;
centroid in vec4 paint;
in vec2 texel;

out vec4 premultiplied;

const vec3 KEY_LIGHT = normalize(vec3(0.35, 0.8, 0.5));

vec3 to_linear(vec3 c) {
    return mix(c / 12.92, pow((c + 0.055) / 1.055, vec3(2.4)), step(0.04045, c));
}

vec3 to_srgb(vec3 c) {
    return mix(c * 12.92, 1.055 * pow(c, vec3(1.0 / 2.4)) - 0.055, step(0.0031308, c));
}

void main() {
    vec4 surface = base_color;
#ifdef PAINTED
    surface *= paint;
#endif
#ifdef TEXTURED
    vec4 sampled = texture(base_texture, texel);
    surface *= vec4(to_linear(sampled.rgb), sampled.a);
#endif
#ifdef MASKED
    if (surface.a < alpha_cutoff) discard;
#endif
    vec3 light = surface.rgb;
#ifdef LIT
    vec3 n = facing * inversesqrt(max(dot(facing, facing), 1e-20)) * (gl_FrontFacing ? 1.0 : -1.0);
    vec3 view = normalize(eye - at);
    float key = max(dot(n, KEY_LIGHT), 0.0);
    // The sky above, and a fill from the camera so that no side it can see is black.
    float ambient = 0.2 + 0.1 * n.y + 0.25 * max(dot(n, view), 0.0);
    float gloss = 1.0 - clamp(roughness, 0.0, 1.0);
    float highlight = pow(max(dot(n, normalize(KEY_LIGHT + view)), 0.0), 4.0 + 160.0 * gloss * gloss);
    light = surface.rgb * (ambient + 0.62 * key) + 0.5 * gloss * highlight * key + emissive;
#endif
    float alpha = mix(1.0, surface.a, own_alpha) * opacity;
    premultiplied = vec4(to_srgb(clamp(light, 0.0, 1.0)) * alpha, alpha);
}
