// Stands before both shaders, after the switches that programs.py defines. Software OpenGL runs both sides of a
// branch, so each material gets a program with only what it needs. Values travel as matrices, which no driver trims.

uniform mat4 instance;
#define NORMAL_MATRIX mat3(instance)
#define TINT instance[3]

uniform mat4 material;
#define BASE_COLOR material[0]
#define EMISSIVE material[1].rgb
#define ALPHA_CUTOFF material[1].a
#define ROUGHNESS material[2].x
#define METALLIC material[2].y
#define NORMAL_SCALE material[2].z
#define OCCLUSION_STRENGTH material[2].w

uniform mat4 lighting;
#define TO_KEY lighting[0].xyz
#define KEY lighting[1].rgb
#define SKY lighting[2].rgb
#define GROUND lighting[3].rgb

vec3 unit(vec3 v) {
    return v * inversesqrt(dot(v, v) + 1e-30);
}

vec3 exactly_srgb(vec3 c) {
    // Written so that white is exactly 1, and rounds as its alpha does.
    return mix(c * 12.92, 1.0 + 1.055 * (pow(c, vec3(1.0 / 2.4)) - 1.0), step(0.0031308, c));
}

// A surface of colour c sends the eye c * gain + sheen. Light is in units of what makes white paper look white.
void shade(vec3 n, vec3 to_eye, float roughness, float metallic, float open, out vec3 gain, out vec3 sheen) {
    float squarely = clamp(dot(n, to_eye), 0.0, 1.0);
    float lit = max(dot(n, TO_KEY), 0.0);
    // The room: a sky, the ground, and a little more from the camera's side, so that no face it sees is dull.
    vec3 room = mix(GROUND, SKY, 0.5 + 0.5 * n.y) * (0.7 + 0.5 * squarely) * open;
    gain = KEY * lit + room;
    sheen = vec3(0.0);
#ifdef GLOSSY
    // GGX, with the masking and Fresnel terms folded into one of the half angle.
    float spread = max(roughness * roughness, 0.012);
    vec3 halfway = unit(TO_KEY + to_eye);
    float centred = dot(n, halfway), turned = dot(TO_KEY, halfway);
    float lobe = spread / (centred * centred * (spread * spread - 1.0) + 1.00001);
    float highlight = lobe * lobe * lit / (max(turned * turned, 0.1) * (4.0 - 2.0 * roughness));
    // A mirror shows a horizon, darkest just below it and brightest just above, which roughness blurs away.
    float rising = 2.0 * squarely * n.y - to_eye.y;
    float above = clamp(0.5 + rising / (0.12 + 3.0 * spread), 0.0, 1.0);
    vec3 mirrored = mix(GROUND * (0.9 - 0.8 * rising), SKY * (2.3 - 0.9 * rising), above) * open;
    vec3 reflected = KEY * highlight + mix(mirrored, 0.7 * gain, spread);
    float grazing = (1.0 - squarely) * (1.0 - squarely);
    sheen = 0.04 * (1.0 - metallic) * reflected + grazing * grazing * (1.0 - roughness) * 0.5 * mirrored;
    gain = mix(0.96 * gain, reflected, metallic);
#endif
}
