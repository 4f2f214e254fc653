uniform sampler2D base_texture, surface_map, normal_map, occlusion_map, emissive_map, wearers, shadow_map;

centroid in vec3 facing, vertex_gain, vertex_sheen;
centroid in vec4 paint;
in vec3 to_eye, on_map;
in vec4 along, behind;
in vec2 texel, surface_map_texel, normal_map_texel, occlusion_map_texel, emissive_map_texel;
flat in vec4 plain;

out vec4 result;  // premultiplied sRGB, unless this is for a shadow

// Fitted curves, within two levels of sRGB's. In software, its two powers cost as much as all the lighting.
vec3 to_linear(vec3 c) {
    return c * (c * (c * 0.41705 + 0.54784) + 0.04551);
}

vec3 to_srgb(vec3 c) {
    c = clamp(c, 0.0, 1.0);
    return min(12.92 * c, 1.15402 * sqrt(max(c, 0.0031) - 0.00218) - 0.1555 * c + 0.00185);
}

vec3 lit(vec3 colour) {
    vec3 gain, sheen;
#ifdef LIT_BY_VERTEX
    gain = vertex_gain;
    sheen = vertex_sheen;
#else
    vec3 n = facing;
    float roughness = ROUGHNESS, metallic = METALLIC, open = 1.0;
    #ifdef NORMAL_MAP
    vec3 bump = texture(normal_map, NORMAL_MAP).xyz * 2.0 - 1.0;
    n = NORMAL_SCALE * (bump.x * along.xyz + bump.y * along.w * cross(n, along.xyz)) + bump.z * n;
    #endif
    #ifdef DOUBLE_SIDED
    n = gl_FrontFacing ? n : -n;
    #endif
    #ifdef SURFACE_MAP
    vec3 surface = texture(surface_map, SURFACE_MAP).rgb;
    roughness *= surface.g;
    metallic *= surface.b;
    #endif
    #if defined(OCCLUSION_IN_SURFACE_MAP)
    open = mix(1.0, surface.r, OCCLUSION_STRENGTH);
    #elif defined(OCCLUSION_MAP)
    open = mix(1.0, texture(occlusion_map, OCCLUSION_MAP).r, OCCLUSION_STRENGTH);
    #endif
    shade(unit(n), unit(to_eye), roughness, metallic, open, gain, sheen);
    gain *= plain.rgb;
#endif
    colour *= gain;
#ifdef GLOSSY
    colour += sheen;
#endif
#if defined(EMISSIVE_MAP)
    colour += EMISSIVE * TINT.rgb * to_linear(texture(emissive_map, EMISSIVE_MAP).rgb);
#elif defined(GLOWING)
    colour += EMISSIVE * TINT.rgb;
#endif
    return to_srgb(colour);
}

void main() {
    vec4 sampled = vec4(1.0), painted = vec4(1.0);
#ifdef TEXTURE
    sampled = texture(base_texture, texel);
    #if defined(MASKED) || defined(BLENDED)
    sampled.rgb /= max(sampled.a, 0.002);  // it is filtered premultiplied, so that clear texels leave no fringe
    #endif
#endif
#ifdef PAINTED
    painted = paint;
#endif
    float alpha = TINT.a;
#if defined(MASKED)
    if (plain.a * sampled.a * painted.a < ALPHA_CUTOFF) discard;
#elif defined(BLENDED)
    alpha *= plain.a * sampled.a * painted.a;
#endif

#if defined(HIDES)
    result = vec4(0.0);
#elif defined(CASTS)
    // The greatest of each is kept: cover, the top, and the underside. Heights run from 0 to 1.
    result = vec4(alpha, on_map.z, 1.0 - on_map.z, 0.0) * step(0.02, alpha);
#elif defined(STOPS_LIGHT)
    result = vec4(0.0, 0.0, 0.0, on_map.z);
#elif defined(CATCHES)
    // The darkness on furniture, the heights between which that falls, and the darkness on the floor.
    vec4 shadow = texture(shadow_map, on_map.xy);
    float lit_side = smoothstep(0.0, 0.25, dot(unit(facing), TO_KEY) * (gl_FrontFacing ? 1.0 : -1.0));
    float on_furniture = shadow.r * lit_side * step(shadow.g, on_map.z) * step(on_map.z, shadow.b) * TINT.r;
    float darkness = on_furniture + shadow.a * (1.0 - TINT.r);  // the floor is tinted black
    result = vec4(darkness, on_furniture * step(behind.x, 0.5), 0.0, darkness);  // green is in front of the wearers
#else
    #if defined(LIT) && defined(TEXTURE)
    vec3 colour = lit(to_linear(sampled.rgb) * painted.rgb);
    #elif defined(LIT)
    vec3 colour = lit(painted.rgb);
    #elif defined(PAINTED)
    vec3 colour = sampled.rgb * exactly_srgb(clamp(plain.rgb * painted.rgb, 0.0, 1.0));
    #else
    vec3 colour = sampled.rgb * plain.rgb;
    #endif
    #ifdef BEHIND_WEARERS
    vec4 showing = 1.0 - texelFetch(wearers, ivec2(gl_FragCoord.xy), 0) * clamp(behind, 0.0, 1.0);
    alpha *= showing.x * showing.y * showing.z * showing.w;
    #endif
    result = vec4(colour * alpha, alpha);
#endif
}
