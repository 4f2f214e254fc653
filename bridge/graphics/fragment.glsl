// The fragment shader of every pass. A map's define, such as NORMAL_MAP, names the varying that holds its UVs.

uniform sampler2D base_texture, metallic_roughness_map, normal_map, occlusion_map, emissive_map, transmission_map;
uniform sampler2D people_mattes, shadow_map;

centroid in vec3 v_normal, v_gain, v_specular;
centroid in vec4 v_color;
in vec3 v_to_eye, v_shadow_uvz;
in vec4 v_tangent, v_behind;
in vec2 v_uv, v_metallic_roughness_map_uv, v_normal_map_uv, v_occlusion_map_uv, v_emissive_map_uv, v_transmission_map_uv;
flat in vec4 v_base_color, v_tint;

out vec4 frag_color;  // premultiplied sRGB, except in the shadow passes

// These fitted curves are within two levels of sRGB's. In software, its two powers cost as much as all the lighting.
vec3 to_linear(vec3 c) {
    return c * (c * (c * 0.41705 + 0.54784) + 0.04551);
}

vec3 to_srgb(vec3 c) {
    c = clamp(c, 0.0, 1.0);
    return min(12.92 * c, 1.15402 * sqrt(max(c, 0.0031) - 0.00218) - 0.1555 * c + 0.00185);
}

// Returns the share of the light that passes through glass. It cannot be blurred, so rough glass scatters some instead.
float clearness(float roughness, float metallic) {
    float share = TRANSMISSION * (1.0 - metallic) * (1.0 - 0.6 * roughness * roughness);
#ifdef TRANSMISSION_MAP
    share *= texture(transmission_map, TRANSMISSION_MAP).r;
#endif
    return share;
}

// Lights a surface. `passed` is the share of what lies behind it that shows through, in sRGB.
vec3 lit_srgb(vec3 colour, out float passed) {
    vec3 gain, specular, through = vec3(0.0);
#ifdef LIT_BY_VERTEX
    gain = v_gain;
    specular = v_specular;
#else
    vec3 n = v_normal;
    float roughness = ROUGHNESS, metallic = METALLIC, occlusion = 1.0;
    #ifdef NORMAL_MAP
    vec3 bump = texture(normal_map, NORMAL_MAP).xyz * 2.0 - 1.0;
    n = NORMAL_SCALE * (bump.x * v_tangent.xyz + bump.y * v_tangent.w * cross(n, v_tangent.xyz)) + bump.z * n;
    #endif
    #ifdef DOUBLE_SIDED
    n = gl_FrontFacing ? n : -n;
    #endif
    #ifdef METALLIC_ROUGHNESS_MAP
    vec3 factors = texture(metallic_roughness_map, METALLIC_ROUGHNESS_MAP).rgb;
    roughness *= factors.g;
    metallic *= factors.b;
    #endif
    #if defined(PACKED_OCCLUSION)
    occlusion = mix(1.0, factors.r, OCCLUSION_STRENGTH);
    #elif defined(OCCLUSION_MAP)
    occlusion = mix(1.0, texture(occlusion_map, OCCLUSION_MAP).r, OCCLUSION_STRENGTH);
    #endif
    shade(safe_normalize(n), safe_normalize(v_to_eye), roughness, metallic, occlusion, gain, specular);
    gain *= v_base_color.rgb;
    #ifdef GLASS
    float clear = clearness(roughness, metallic);
    float grazing = 1.0 - abs(dot(safe_normalize(n), safe_normalize(v_to_eye)));
    float fresnel = mix(REFLECTANCE, 1.0, grazing * grazing * grazing);
    through = clear * (1.0 - fresnel) * colour * v_base_color.rgb * TRANSMITTANCE;
    gain *= 1.0 - clear;
    #endif
#endif
    colour *= gain;
#ifdef GLOSSY
    colour += specular;
#endif
#ifdef IN_SHADOW
    // The map holds the darkness, and the height below which it falls. A face that is turned away is dark already.
    vec2 shadow = texture(shadow_map, v_shadow_uvz.xy).rg;
    float facing = smoothstep(0.0, 0.7, dot(safe_normalize(v_normal), TO_KEY) * (gl_FrontFacing ? 1.0 : -1.0));
    float left = 1.0 - shadow.r * facing * step(v_shadow_uvz.z, shadow.g);
    colour *= left * left;  // the darkness is in sRGB, as on the real floor
#endif
#if defined(EMISSIVE_MAP)
    colour += EMISSIVE * v_tint.rgb * to_linear(texture(emissive_map, EMISSIVE_MAP).rgb);
#elif defined(EMITS_LIGHT)
    colour += EMISSIVE * v_tint.rgb;
#endif
#ifdef GLASS
    // One alpha cannot tint what lies behind. So that is taken to be mid grey, and what blending it in will not give
    // of the right result is added here.
    vec3 behind = 0.3 * WHITE, passes = to_srgb(through);
    passed = min(passes.r, min(passes.g, passes.b));
    return max(to_srgb(colour + through * behind) - passed * to_srgb(behind), 0.0);
#else
    passed = 0.0;
    return to_srgb(colour);
#endif
}

void main() {
    vec4 texel = vec4(1.0), vertex_color = vec4(1.0);
#ifdef TEXTURE
    texel = texture(base_texture, v_uv);
    #if defined(MASKED) || defined(BLENDED)
    texel.rgb /= max(texel.a, 0.002);  // it is filtered premultiplied, so that transparent texels leave no fringe
    #endif
#endif
#ifdef VERTEX_COLORS
    vertex_color = v_color;
#endif
    float alpha = v_tint.a;
#if defined(MASKED)
    if (v_base_color.a * texel.a * vertex_color.a < ALPHA_CUTOFF) discard;
#elif defined(BLENDED)
    alpha *= v_base_color.a * texel.a * vertex_color.a;
#endif

#if defined(OCCLUDER)
    frag_color = vec4(0.0);
#elif defined(SHADOW_CASTER)
    #ifdef GLASS
    alpha *= 1.0 - 0.7 * clearness(ROUGHNESS, METALLIC) * dot(v_base_color.rgb * TRANSMITTANCE, vec3(1.0 / 3.0));
    #endif
    // MAX blending keeps the greatest coverage, the top and the underside. Heights run from 0 to 1.
    frag_color = vec4(alpha, v_shadow_uvz.z, 1.0 - v_shadow_uvz.z, 0.0) * step(0.02, alpha);
#elif defined(SHADOW_BLOCKER)
    frag_color = vec4(0.0, 0.0, 0.0, v_shadow_uvz.z);
#elif defined(SHADOW_CATCHER)
    // The map holds the darkness on furniture, the two heights between which that falls, and the darkness on the floor.
    vec4 shadow = texture(shadow_map, v_shadow_uvz.xy);
    float lit_side = smoothstep(0.0, 0.25, dot(safe_normalize(v_normal), TO_KEY) * (gl_FrontFacing ? 1.0 : -1.0));
    float on_furniture = shadow.r * lit_side * step(shadow.g, v_shadow_uvz.z) * step(v_shadow_uvz.z, shadow.b) * v_tint.r;
    float darkness = on_furniture + shadow.a * (1.0 - v_tint.r);  // the floor is tinted black
    // Green is the part that lies in front of the people.
    frag_color = vec4(darkness, on_furniture * step(v_behind.x, 0.5), 0.0, darkness);
#else
    float passed = 0.0;
    #if defined(LIT) && defined(TEXTURE)
    vec3 colour = lit_srgb(to_linear(texel.rgb) * vertex_color.rgb, passed);
    #elif defined(LIT)
    vec3 colour = lit_srgb(vertex_color.rgb, passed);
    #elif defined(VERTEX_COLORS)
    vec3 colour = texel.rgb * exact_srgb(clamp(v_base_color.rgb * vertex_color.rgb, 0.0, 1.0));
    #else
    vec3 colour = texel.rgb * v_base_color.rgb;
    #endif
    #ifdef BLACK_IS_CLEAR
        #ifdef LIT
    vec3 base = texel.rgb * to_srgb(v_base_color.rgb * vertex_color.rgb);  // a surface in shade must stay solid
        #else
    vec3 base = colour;
        #endif
    // The ramp is the one that app view's layers get, from level 8 to level 40.
    alpha *= clamp(8.0 * (max(base.r, max(base.g, base.b)) - 8.0 / 255.0), 0.0, 1.0);
    #endif
    #ifdef COLOR_BEHIND_PEOPLE
    vec4 visibility = 1.0 - texelFetch(people_mattes, ivec2(gl_FragCoord.xy), 0) * clamp(v_behind, 0.0, 1.0);
    alpha *= visibility.x * visibility.y * visibility.z * visibility.w;
    #endif
    frag_color = vec4(colour * alpha, alpha * (1.0 - passed));
    #ifdef ADDITIVE
    frag_color.a = 0.0;
    #endif
#endif
}
