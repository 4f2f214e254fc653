namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Copies each mesh and texture out of Unity once, and only so many in each frame.</summary>
    internal sealed class AssetCapture
    {
        const long TimePerFrame = 2 * Clock.Millisecond;

        readonly AssetStore store;
        readonly Dictionary<string, Asset> captured = new Dictionary<string, Asset>();
        long? deadline;

        public AssetCapture(AssetStore store)
        {
            this.store = store;
        }

        public void BeginFrame() => deadline = null;

        /// <summary>Whether this frame has time for one more capture. It always has for the first.</summary>
        public bool TakeTurn()
        {
            if (deadline.HasValue) return Clock.Now < deadline;
            deadline = Clock.Now + TimePerFrame;
            return true;
        }

        /// <returns>Null if it has to wait for a later frame.</returns>
        public Asset MeshOf(Look look)
        {
            string uvs = $"{look.Tiling.x} {look.Tiling.y} {look.Offset.x} {look.Offset.y}";
            string key = $"mesh {look.Mesh.GetInstanceID()} {look.Submesh} {uvs} {look.Shader.UsesVertexColors}";
            return Once(key, () =>
            {
                if (!look.Mesh.isReadable) return Asset.Failed($"is not readable. Run {MenuPaths.MakeMeshesReadable}");
                bool isSurface = look.Mesh.GetTopology(look.Submesh) == MeshTopology.Triangles;
                return isSurface ? store.Add(new MeshCopy(look).Encode) : Asset.Failed("is not made of triangles");
            });
        }

        /// <returns>Null if it has to wait for a later frame.</returns>
        public Asset TextureOf(Look look)
        {
            return Once($"texture {look.Texture.GetInstanceID()} {look.NeedsAlpha}", () =>
            {
                byte[] picture = TextureCopy.Encode(look.Texture, look.NeedsAlpha);
                return store.Add(() => picture);
            });
        }

        Asset Once(string key, Func<Asset> capture)
        {
            Asset asset;
            if (captured.TryGetValue(key, out asset) || !TakeTurn()) return asset;
            try
            {
                return captured[key] = capture();
            }
            catch (Exception error)
            {
                return captured[key] = Asset.Failed($"could not be copied ({error.Message})");
            }
        }
    }
}
