// The vertex shader of every pass. Skinning and morphing have been done on the CPU.

struct Instance {
    mat4 anchor_from_model;
    mat4 normal_matrix_and_tint;
    mat4 velocity_from_model;  // from the mesh's own motion
    vec4 uv_area;
};
layout(std140) uniform Instances {
    Instance instances[MAX_INSTANCES];
};
#define INSTANCE instances[gl_InstanceID]
#define NORMAL_MATRIX mat3(INSTANCE.normal_matrix_and_tint)

uniform mat4 clip_from_anchor;
uniform mat4 behind_from_anchor;  // a plane for each person: 0 in front of them, 1 behind
uniform mat4 map_from_anchor;  // gives the shadow map's coordinates, and the height toward the light
uniform vec3 eye;
uniform float point_size;
uniform mat4 velocity_from_anchor;  // from the camera's motion
uniform mat4 shutter;
#define READOUT shutter[0]  // over the depth, it gives the time at which the rolling shutter reaches a point
#define DEPTH shutter[1]
#define MOMENT shutter[2].x  // within the exposure

in vec3 position;
in vec3 normal, velocity;
in vec4 tangent;
in vec4 color;
in vec2 uv, metallic_roughness_map_uv, normal_map_uv, occlusion_map_uv, emissive_map_uv, transmission_map_uv;

// "centroid" samples inside the triangle: at a multisampled edge, the pixel's centre may lie outside it.
centroid out vec3 v_normal, v_gain, v_specular;
centroid out vec4 v_color;
out vec3 v_to_eye, v_shadow_uvz;
out vec4 v_tangent, v_behind;
out vec2 v_uv, v_metallic_roughness_map_uv, v_normal_map_uv, v_occlusion_map_uv, v_emissive_map_uv, v_transmission_map_uv;
flat out vec4 v_base_color, v_tint;

void main() {
    mat4 anchor_from_model = INSTANCE.anchor_from_model;
    v_tint = INSTANCE.normal_matrix_and_tint[3];
    vec4 anchor_position = anchor_from_model * vec4(position, 1.0);
#ifdef MOVING
    vec4 motion = INSTANCE.velocity_from_model * vec4(position, 1.0) + velocity_from_anchor * anchor_position;
    #ifdef DEFORMING
    motion += anchor_from_model * vec4(velocity, 0.0);
    #endif
    // The depth keeps its sign, so that a large triangle that passes the camera is sheared evenly.
    float depth = dot(DEPTH, anchor_position);
    depth = (depth < 0.0 ? -1.0 : 1.0) * max(abs(depth), 0.25 * distance(eye, anchor_position.xyz) + 1e-6);
    gl_Position = clip_from_anchor * (anchor_position + motion * (MOMENT + dot(READOUT, anchor_position) / depth));
#else
    gl_Position = clip_from_anchor * anchor_position;
#endif
    v_behind = behind_from_anchor * anchor_position;
    v_shadow_uvz = (map_from_anchor * anchor_position).xyz;
    v_normal = safe_normalize(NORMAL_MATRIX * normal);
    v_to_eye = eye - anchor_position.xyz;
    mat3 linear = mat3(anchor_from_model);
    v_tangent = vec4(safe_normalize(linear * tangent.xyz), tangent.w * sign(determinant(linear)));
    v_color = color;
    v_uv = INSTANCE.uv_area.xy + INSTANCE.uv_area.zw * uv;
    v_metallic_roughness_map_uv = metallic_roughness_map_uv;
    v_normal_map_uv = normal_map_uv;
    v_occlusion_map_uv = occlusion_map_uv;
    v_emissive_map_uv = emissive_map_uv;
    v_transmission_map_uv = transmission_map_uv;
#ifdef POINTS
    gl_PointSize = point_size;
#endif

    v_base_color = BASE_COLOR * vec4(v_tint.rgb, 1.0);
#if defined(LIT_BY_VERTEX)
    vec3 gain, specular;
    shade(v_normal, safe_normalize(v_to_eye), ROUGHNESS, METALLIC, 1.0, gain, specular);
    v_gain = gain * v_base_color.rgb;
    v_specular = specular;
#elif !defined(LIT) && !defined(VERTEX_COLORS)
    v_base_color.rgb = exact_srgb(v_base_color.rgb);
#endif
}
