namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using System.Linq;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>How to read the materials of one shader. It is worked out once, as reading a name allocates.</summary>
    internal sealed class ShaderTraits
    {
        const int AlphaTestQueue = 2450, LastOpaqueQueue = 2500, CullOff = 0, BlendOne = 1;
        public const float UsualCutoff = 0.5f;

        static readonly string[] vertexColorShaders = { "Sprites/", "Particles/", "glTF/", "VertexColor" };
        static readonly string[] depthOnlyShaders = { "DepthMask", "DepthOnly", "Occlu" };
        static readonly string[] familiarShaders =
        {
            "Standard", "Unlit/Color", "Unlit/Texture", "Unlit/Transparent", "Mobile/", "Legacy Shaders/", "Sprites/",
            "Universal Render Pipeline/", "Lightweight Render Pipeline/", "glTF/",
        };
        static readonly Dictionary<Shader, ShaderTraits> known = new Dictionary<Shader, ShaderTraits>();

        readonly int? colorProperty, cullProperty, emissionProperty, cutoffProperty, colorMaskProperty;
        readonly int? sourceBlendProperty, destinationBlendProperty;
        readonly bool isMrtk, isDepthOnly, usesVertexColors;
        readonly float colorGain = 1;
        readonly MaterialFlags fixedFlags = MaterialFlags.BlackIsClear; // the glasses can only add light

        ShaderTraits(Material material)
        {
            string name = material.shader.name, joinedName = name.Replace(" ", "");
            colorProperty = FirstOf(material, "_BaseColor", "baseColorFactor", "_Color", "_TintColor");
            cullProperty = FirstOf(material, "_Cull", "_CullMode");
            emissionProperty = FirstOf(material, "_EmissionColor", "_EmissiveColor", "emissiveFactor");
            cutoffProperty = FirstOf(material, "_Cutoff", "alphaCutoff");
            colorMaskProperty = FirstOf(material, "_ColorWriteMask", "_ColorMask");
            sourceBlendProperty = FirstOf(material, "_SrcBlend");
            destinationBlendProperty = FirstOf(material, "_DstBlend");
            TextureProperty = FirstOf(material, "_BaseMap", "baseColorTexture", "_MainTex");

            isMrtk = name == "Mixed Reality Toolkit/Standard" || name == "Graphics Tools/Standard";
            isDepthOnly = !colorProperty.HasValue && depthOnlyShaders.Any(joinedName.Contains);
            bool isOldParticles = name.Contains("Particles/") && !destinationBlendProperty.HasValue;
            if (isOldParticles && colorProperty == Shader.PropertyToID("_TintColor")) colorGain = 2;
            if (isOldParticles || name == "Sprites/Default") fixedFlags |= MaterialFlags.Unlit | MaterialFlags.DoubleSided;
            if (name.Contains("Unlit")) fixedFlags |= MaterialFlags.Unlit;
            if (name.Contains("Additive")) fixedFlags |= MaterialFlags.Additive;
            // Most shaders ignore vertex colours, and models often carry masks in them.
            usesVertexColors = vertexColorShaders.Any(joinedName.Contains);

            // Without its shader, text is a row of blurred squares.
            IsSendable = !name.StartsWith("TextMeshPro/", StringComparison.Ordinal);
            if (!IsSendable)
            {
                Problem = "its text is not sent";
            }
            else if (!isDepthOnly && !familiarShaders.Any(prefix => name.StartsWith(prefix, StringComparison.Ordinal)))
            {
                Problem = $"its custom shader '{name}' is drawn as a plain colour and texture";
            }
        }

        public int? TextureProperty { get; }
        public bool IsSendable { get; }

        /// <summary>How spectators will see it differently from the wearer, or null.</summary>
        public string Problem { get; }

        public static ShaderTraits Of(Material material)
        {
            ShaderTraits traits;
            Shader shader = material.shader;
            if (!known.TryGetValue(shader, out traits)) known[shader] = traits = new ShaderTraits(material);
            return traits;
        }

        /// <param name="isOverridden">Whether the block sets the colour. Keep it from one call to the next.</param>
        public Color ColorOf(Material material, MaterialPropertyBlock overrides, ref bool isOverridden)
        {
            if (!colorProperty.HasValue) return Color.white;
            Color overridden = overrides.GetColor(colorProperty.Value);
#if UNITY_2021_1_OR_NEWER
            isOverridden = overrides.HasProperty(colorProperty.Value);
#else
            // A colour that is not set reads as clear, as does one that has faded away.
            isOverridden = overridden != Color.clear || (isOverridden && !overrides.isEmpty);
#endif
            return (isOverridden ? overridden : material.GetColor(colorProperty.Value)) * colorGain;
        }

        public MaterialFlags FlagsOf(Material material)
        {
            MaterialFlags flags = fixedFlags;
            if (material.renderQueue > LastOpaqueQueue) flags |= MaterialFlags.Blended;
            else if (material.renderQueue >= AlphaTestQueue) flags |= MaterialFlags.CutOut;
            if (Has(material, destinationBlendProperty, BlendOne))
            {
                flags |= MaterialFlags.Additive;
                if (Has(material, sourceBlendProperty, BlendOne)) flags &= ~MaterialFlags.Blended; // alpha has no effect
            }
            if (Has(material, cullProperty, CullOff)) flags |= MaterialFlags.DoubleSided;
            bool isUnlitMrtk = isMrtk
                && !material.IsKeywordEnabled("_DIRECTIONAL_LIGHT") && !material.IsKeywordEnabled("_SPHERICAL_HARMONICS");
            return isUnlitMrtk ? flags | MaterialFlags.Unlit : flags;
        }

        public float CutoffOf(Material material) =>
            cutoffProperty.HasValue ? material.GetFloat(cutoffProperty.Value) : UsualCutoff;

        public bool UsesVertexColors(Material material) =>
            usesVertexColors || (isMrtk && material.IsKeywordEnabled("_VERTEX_COLORS"));

        /// <summary>An occluder writes only depth.</summary>
        public bool WritesColor(Material material) => !isDepthOnly && !Has(material, colorMaskProperty, 0);

        /// <summary>How light that the material emits is lost, or null.</summary>
        public string GlowProblemOf(Material material)
        {
            if (!emissionProperty.HasValue) return null;
            Color emission = material.GetColor(emissionProperty.Value);
            bool isEmitting = emission.r + emission.g + emission.b > 0
                && (material.IsKeywordEnabled("_EMISSION") || material.IsKeywordEnabled("_EMISSIVE"));
            return isEmitting ? "its material's emission is not sent" : null;
        }

        static bool Has(Material material, int? property, float value)
        {
            return property.HasValue && material.GetFloat(property.Value) == value;
        }

        static int? FirstOf(Material material, params string[] properties)
        {
            foreach (string property in properties)
            {
                int id = Shader.PropertyToID(property);
                if (material.HasProperty(id)) return id;
            }
            return null;
        }
    }
}
