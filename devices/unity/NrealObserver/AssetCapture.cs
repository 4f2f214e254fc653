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
        const int MaxReading = 4; // textures on their way from the GPU, of up to 8 MB each

        readonly AssetStore store;
        readonly AssetCache cache;
        readonly Queue<TextureCopy> reading = new Queue<TextureCopy>();
        long? deadline;

        public AssetCapture(AssetStore store)
        {
            this.store = store;
            cache = new AssetCache(store);
        }

        public void BeginFrame()
        {
            deadline = null;
            while (reading.Count > 0 && reading.Peek().TryFinish(store)) reading.Dequeue();
            cache.Trim();
        }

        /// <summary>
        /// Whether this frame has time for one more capture. It has for the first, unless the GPU is behind.
        /// </summary>
        public bool TakeTurn()
        {
            if (reading.Count >= MaxReading) return false;
            if (deadline.HasValue) return Clock.Now < deadline;
            deadline = Clock.Now + TimePerFrame;
            return true;
        }

        /// <summary>Takes the mesh and the texture in one turn, as the next frame may have neither.</summary>
        /// <returns>Null if it has to wait for a later frame.</returns>
        public CapturedLook Take(Look look)
        {
            if (!look.Shader.IsSendable) return new CapturedLook();
            string meshKey = MeshKey(look);
            bool isTextured = look.Texture != null && look.Mesh.isReadable;
            string textureKey = isTextured ? $"texture {IdOf(look.Texture)} {look.NeedsAlpha}" : null;
            bool isCached = cache.Contains(meshKey) && (!isTextured || cache.Contains(textureKey));
            if (!isCached && !TakeTurn()) return null;

            var captured = new CapturedLook { Flags = look.Flags, MeshKey = meshKey, MeshName = look.Mesh.name };
            captured.Mesh = Once(meshKey, CopyMesh, look);
            if (!isTextured) return captured;
            captured.TextureKey = textureKey;
            captured.TextureName = look.Texture.name;
            captured.IsTextureChanging = MayBeVideo(look.Texture);
            captured.Texture = Once(textureKey, CopyTexture, look);
            return captured;
        }

        public void Release(ref CapturedLook captured)
        {
            if (captured?.MeshKey != null) cache.Release(captured.MeshKey);
            if (captured?.TextureKey != null) cache.Release(captured.TextureKey);
            captured = null;
        }

        static string MeshKey(Look look)
        {
            string uvs = $"{look.Tiling.x} {look.Tiling.y} {look.Offset.x} {look.Offset.y}";
            string mesh = $"{IdOf(look.Mesh)} {look.VertexCount} {look.Shape} {look.Submesh}";
            return $"mesh {mesh} {uvs} {look.UsesVertexColors} {look.Cutoff}";
        }

#if UNITY_6000_4_OR_NEWER
        static string IdOf(UnityEngine.Object asset) => asset.GetEntityId().ToString();
#else
        static string IdOf(UnityEngine.Object asset) => asset.GetInstanceID().ToString();
#endif

        // A video plug-in fills a Texture2D behind Unity's back. Such a one has no name and no mipmaps.
        static bool MayBeVideo(Texture texture)
        {
            var flat = texture as Texture2D;
            return flat == null || (flat.mipmapCount == 1 && flat.name == "");
        }

        Asset CopyMesh(Look look)
        {
            if (!look.Mesh.isReadable) return Asset.Failed($"is not readable. Run {MenuPaths.MakeMeshesReadable}");
            bool isSurface = look.Mesh.GetTopology(look.Submesh) == MeshTopology.Triangles;
            return isSurface ? store.Add(new Asset(), new MeshCopy(look).Encode) : Asset.Failed("is not made of triangles");
        }

        Asset CopyTexture(Look look)
        {
            var copy = new TextureCopy(look.Texture, look.NeedsAlpha);
            if (!copy.TryFinish(store)) reading.Enqueue(copy);
            return copy.Asset;
        }

        Asset Once(string key, Func<Look, Asset> copy, Look look)
        {
            if (cache.Contains(key)) return cache.Use(key);
            try
            {
                return cache.Add(key, copy(look));
            }
            catch (Exception error)
            {
                return cache.Add(key, Asset.Failed($"could not be copied ({error.Message})"));
            }
        }
    }
}
