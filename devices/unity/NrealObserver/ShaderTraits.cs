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

        static readonly string[] colorProperties = { "_BaseColor", "baseColorFactor", "_Color", "_TintColor" };
        static readonly string[] textureProperties = { "_BaseMap", "baseColorTexture", "_MainTex" };
        static readonly string[] cullProperties = { "_Cull", "_CullMode" };
        static readonly string[] emissionProperties = { "_EmissionColor", "emissiveFactor" };
        static readonly string[] blendProperties = { "_DstBlend" };
        static readonly string[] vertexColorShaders = { "Sprites/", "Particles/", "glTF/", "VertexColor" };
        static readonly string[] familiarShaders =
        {
            "Standard", "Unlit/Color", "Unlit/Texture", "Unlit/Transparent", "Mobile/", "Legacy Shaders/", "Sprites/",
            "Universal Render Pipeline/", "Lightweight Render Pipeline/", "glTF/",
        };
        static readonly Dictionary<int, ShaderTraits> known = new Dictionary<int, ShaderTraits>();

        readonly int? colorProperty, cullProperty, emissionProperty, blendProperty;
        readonly bool isAdditive;
        readonly MaterialFlags fixedFlags;

        ShaderTraits(Material material)
        {
            string name = material.shader.name;
            colorProperty = FirstOf(material, colorProperties);
            cullProperty = FirstOf(material, cullProperties);
            emissionProperty = FirstOf(material, emissionProperties);
            blendProperty = FirstOf(material, blendProperties);
            isAdditive = name.Contains("Additive");
            TextureProperty = FirstOf(material, textureProperties);
            if (name.Contains("Unlit")) fixedFlags = MaterialFlags.Unlit;
            if (name == "Sprites/Default") fixedFlags = MaterialFlags.Unlit | MaterialFlags.DoubleSided;
            // Most shaders ignore vertex colours, and models often carry masks in them.
            UsesVertexColors = vertexColorShaders.Any(word => name.Replace(" ", "").Contains(word));

            // Without its shader, text is a row of blurred squares.
            IsSendable = !name.StartsWith("TextMeshPro/", StringComparison.Ordinal);
            if (!IsSendable)
            {
                Problem = "its text is not sent";
            }
            else if (!familiarShaders.Any(prefix => name.StartsWith(prefix, StringComparison.Ordinal)))
            {
                Problem = $"its custom shader '{name}' is drawn as a plain colour and texture";
            }
        }

        public int? TextureProperty { get; }
        public bool UsesVertexColors { get; }
        public bool IsSendable { get; }

        /// <summary>How spectators will see it differently from the wearer, or null.</summary>
        public string Problem { get; }

        public static ShaderTraits Of(Material material)
        {
            int id = material.shader.GetInstanceID();
            ShaderTraits traits;
            if (!known.TryGetValue(id, out traits)) known[id] = traits = new ShaderTraits(material);
            return traits;
        }

        public Color ColorOf(Material material, MaterialPropertyBlock overrides)
        {
            if (!colorProperty.HasValue) return Color.white;
            Color overridden = overrides.GetColor(colorProperty.Value); // clear if the block does not set it
            return overridden != Color.clear ? overridden : material.GetColor(colorProperty.Value);
        }

        public MaterialFlags FlagsOf(Material material)
        {
            MaterialFlags flags = fixedFlags;
            if (material.renderQueue > LastOpaqueQueue) flags |= MaterialFlags.Blended;
            else if (material.renderQueue >= AlphaTestQueue) flags |= MaterialFlags.CutOut;
            bool isCullOff = cullProperty.HasValue && material.GetFloat(cullProperty.Value) == CullOff;
            return isCullOff ? flags | MaterialFlags.DoubleSided : flags;
        }

        /// <summary>How light that the material adds is lost, or null.</summary>
        public string GlowProblemOf(Material material)
        {
            if (isAdditive || (blendProperty.HasValue && material.GetFloat(blendProperty.Value) == BlendOne))
            {
                return "its additive material is drawn as an ordinary one, so its dark areas show";
            }
            if (!emissionProperty.HasValue) return null;
            Color emission = material.GetColor(emissionProperty.Value);
            bool isEmitting = emission.r + emission.g + emission.b > 0
                && (material.IsKeywordEnabled("_EMISSION") || material.IsKeywordEnabled("_EMISSIVE"));
            return isEmitting ? "its material's emission is not sent" : null;
        }

        static int? FirstOf(Material material, string[] properties)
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
