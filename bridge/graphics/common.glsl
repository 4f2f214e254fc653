// This file is put before both shaders, after the defines that shaders.py chooses. Software OpenGL runs both sides
// of a branch, so each material gets its own variant. Uniforms are packed into matrices, which no driver trims.

uniform mat4 material;
#define BASE_COLOR material[0]
#define EMISSIVE material[1].rgb
#define ALPHA_CUTOFF material[1].a
#define ROUGHNESS material[2].x
#define METALLIC material[2].y
#define NORMAL_SCALE material[2].z
#define OCCLUSION_STRENGTH material[2].w
#define REFLECTANCE material[3].x  // of a surface that is not metal, seen head-on

uniform vec4 glass;
#define TRANSMITTANCE glass.rgb
#define TRANSMISSION glass.a

uniform mat4 lighting;
#define TO_KEY lighting[0].xyz
#define KEY lighting[1].rgb
#define SKY lighting[2].rgb
#define GROUND lighting[3].rgb
#define WHITE (KEY * TO_KEY.y + SKY)  // about what white paper shows when it lies flat

vec3 safe_normalize(vec3 v) {
    return v * inversesqrt(dot(v, v) + 1e-30);
}

// Encodes linear light as sRGB, by the standard's own curve.
vec3 exact_srgb(vec3 c) {
    // It is written so that white is exactly 1, and so rounds as its alpha does.
    return mix(c * 12.92, 1.0 + 1.055 * (pow(c, vec3(1.0 / 2.4)) - 1.0), step(0.0031308, c));
}

// Lights one point. A surface of colour c sends the eye c * gain + specular. A gain of 1 makes white paper look white.
void shade(vec3 n, vec3 to_eye, float roughness, float metallic, float occlusion, out vec3 gain, out vec3 specular) {
#ifdef UNSHADED
    gain = WHITE;
    specular = vec3(0.0);
    return;
#endif
    float n_dot_v = clamp(dot(n, to_eye), 0.0, 1.0);
    float n_dot_l = max(dot(n, TO_KEY), 0.0);
    // The ambient light is a hemisphere, with a little more from the camera's side, so that no visible face is dull.
    vec3 ambient = mix(GROUND, SKY, 0.5 + 0.5 * n.y) * (0.7 + 0.5 * n_dot_v) * occlusion;
    gain = KEY * n_dot_l + ambient;
    specular = vec3(0.0);
#ifdef GLOSSY
    // The highlight is GGX, with the masking and Fresnel terms folded into one term of the half angle.
    float alpha = max(roughness * roughness, 0.012);
    vec3 halfway = safe_normalize(TO_KEY + to_eye);
    float n_dot_h = dot(n, halfway), l_dot_h = dot(TO_KEY, halfway);
    float lobe = alpha / (n_dot_h * n_dot_h * (alpha * alpha - 1.0) + 1.00001);
    float highlight = lobe * lobe * n_dot_l / (max(l_dot_h * l_dot_h, 0.1) * (4.0 - 2.0 * roughness));
    // The environment is a horizon, darkest just below it and brightest just above. Roughness blurs it away.
    float reflection_y = 2.0 * n_dot_v * n.y - to_eye.y;
    float above = clamp(0.5 + reflection_y / (0.12 + 3.0 * alpha), 0.0, 1.0);
    vec3 environment = mix(GROUND * (0.9 - 0.8 * reflection_y), SKY * (2.3 - 0.9 * reflection_y), above) * occlusion;
    vec3 reflected = KEY * highlight + mix(environment, 0.7 * gain, alpha);
    float grazing = (1.0 - n_dot_v) * (1.0 - n_dot_v);
    specular = REFLECTANCE * (1.0 - metallic) * reflected + grazing * grazing * (1.0 - roughness) * 0.5 * environment;
    gain = mix((1.0 - REFLECTANCE) * gain, reflected, metallic);
#endif
}
