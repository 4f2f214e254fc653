uniform mat4 anchor_from_model;
uniform mat4 clip_from_anchor;
uniform mat4 behind_from_anchor;  // a row for each wearer: 0 in front of them, 1 behind
uniform mat4 map_from_anchor;  // the view from the light: its texture's coordinates, and the height toward the light
uniform vec3 eye;

in vec3 position;
in vec3 normal;
in vec4 tangent;
in vec4 color;
in vec2 uv, surface_map_uv, normal_map_uv, occlusion_map_uv, emissive_map_uv;

// "centroid" samples inside the triangle: at a multisampled edge, the pixel's centre may lie outside it.
centroid out vec3 facing, vertex_gain, vertex_sheen;
centroid out vec4 paint;
out vec3 to_eye, on_map;
out vec4 along, behind;
out vec2 texel, surface_map_texel, normal_map_texel, occlusion_map_texel, emissive_map_texel;
flat out vec4 plain;

void main() {
    vec4 placed = anchor_from_model * vec4(position, 1.0);
    gl_Position = clip_from_anchor * placed;
    behind = behind_from_anchor * placed;
    on_map = (map_from_anchor * placed).xyz;
    facing = unit(NORMAL_MATRIX * normal);
    to_eye = eye - placed.xyz;
    along = vec4(unit(mat3(anchor_from_model) * tangent.xyz), tangent.w * sign(determinant(mat3(anchor_from_model))));
    paint = color;
    texel = uv;
    surface_map_texel = surface_map_uv;
    normal_map_texel = normal_map_uv;
    occlusion_map_texel = occlusion_map_uv;
    emissive_map_texel = emissive_map_uv;

    plain = BASE_COLOR * vec4(TINT.rgb, 1.0);
#if defined(LIT_BY_VERTEX)
    vec3 gain, sheen;
    shade(facing, unit(to_eye), ROUGHNESS, METALLIC, 1.0, gain, sheen);
    vertex_gain = gain * plain.rgb;
    vertex_sheen = sheen;
#elif !defined(LIT) && !defined(PAINTED)
    plain.rgb = exactly_srgb(plain.rgb);
#endif
}
