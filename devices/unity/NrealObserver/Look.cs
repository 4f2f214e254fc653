namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>All that goes into a part's declaration.</summary>
    internal struct Look
    {
        public readonly Mesh Mesh;
        public readonly int Submesh, VertexCount, Shape;
        public readonly ShaderTraits Shader;
        public readonly MaterialFlags Flags;
        public readonly bool UsesVertexColors;
        public readonly float Cutoff;
        public readonly Texture Texture;
        public readonly uint TextureUpdates;
        public readonly Vector2 Tiling, Offset;

        public Look(MeshWatcher source, int submesh, Material material, MaterialPropertyBlock overrides)
        {
            Mesh = source.Mesh;
            Submesh = submesh;
            VertexCount = Mesh.vertexCount;
            Shape = source.Shape;
            Shader = ShaderTraits.Of(material);
            Flags = Shader.FlagsOf(material);
            UsesVertexColors = Shader.UsesVertexColors(material);
            Cutoff = (Flags & MaterialFlags.CutOut) != 0 ? Shader.CutoffOf(material) : ShaderTraits.UsualCutoff;

            int? property = Shader.TextureProperty;
            Texture = property.HasValue ? overrides.GetTexture(property.Value) : null;
            if (Texture == null && property.HasValue) Texture = material.GetTexture(property.Value);
            bool isTextured = Texture != null;
            TextureUpdates = isTextured ? Texture.updateCount : 0;
            Tiling = isTextured ? material.GetTextureScale(property.Value) : Vector2.one;
            Offset = isTextured ? material.GetTextureOffset(property.Value) : Vector2.zero;
            if (isTextured && Texture.wrapModeU == TextureWrapMode.Clamp) Flags |= MaterialFlags.ClampU;
            if (isTextured && Texture.wrapModeV == TextureWrapMode.Clamp) Flags |= MaterialFlags.ClampV;
        }

        public bool NeedsAlpha => (Flags & (MaterialFlags.Blended | MaterialFlags.CutOut)) != 0;

        /// <summary>Tiling, offset and cut-off do not count: animating one would cost a new mesh every frame.</summary>
        public bool SameAs(Look other)
        {
            return Mesh == other.Mesh && !IsEditOf(other) && Shader == other.Shader && Flags == other.Flags
                && UsesVertexColors == other.UsesVertexColors && Texture == other.Texture;
        }

        public bool IsEditOf(Look other) =>
            Mesh == other.Mesh && (VertexCount != other.VertexCount || Shape != other.Shape);
    }
}
