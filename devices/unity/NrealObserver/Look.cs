namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>All that goes into a part's declaration.</summary>
    internal struct Look
    {
        public readonly Mesh Mesh;
        public readonly int Submesh, VertexCount;
        public readonly ShaderTraits Shader;
        public readonly MaterialFlags Flags;
        public readonly Texture Texture;
        public readonly Vector2 Tiling, Offset;

        public Look(Mesh mesh, int submesh, Material material, ShaderTraits shader)
        {
            Mesh = mesh;
            Submesh = submesh;
            VertexCount = mesh.vertexCount;
            Shader = shader;
            Flags = shader.FlagsOf(material);
            Texture = shader.TextureProperty.HasValue ? material.GetTexture(shader.TextureProperty.Value) : null;
            Tiling = Texture != null ? material.GetTextureScale(shader.TextureProperty.Value) : Vector2.one;
            Offset = Texture != null ? material.GetTextureOffset(shader.TextureProperty.Value) : Vector2.zero;
        }

        public bool NeedsAlpha => (Flags & (MaterialFlags.Blended | MaterialFlags.CutOut)) != 0;

        /// <summary>Tiling and offset do not count: a scrolling texture would cost a new mesh every frame.</summary>
        public bool SameAs(Look other)
        {
            return Mesh == other.Mesh && VertexCount == other.VertexCount
                && Shader == other.Shader && Flags == other.Flags && Texture == other.Texture;
        }
    }
}
