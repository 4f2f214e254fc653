namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Copies each mesh and texture out of Unity once, and only so many in each frame.</summary>
    internal sealed class AssetCapture
    {
        const long TimePerFrame = 2 * Clock.Millisecond;

        readonly AssetStore store;
        readonly AssetCache cache;
        long? deadline;

        public AssetCapture(AssetStore store)
        {
            this.store = store;
            cache = new AssetCache(store);
        }

        public void BeginFrame()
        {
            deadline = null;
            cache.Trim();
        }

        /// <summary>Whether this frame has time for one more capture. It always has for the first.</summary>
        public bool TakeTurn()
        {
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
            string textureKey = isTextured ? $"texture {look.Texture.GetInstanceID()} {look.NeedsAlpha}" : null;
            bool isCached = cache.Contains(meshKey) && (!isTextured || cache.Contains(textureKey));
            if (!isCached && !TakeTurn()) return null;

            var captured = new CapturedLook { Flags = look.Flags, MeshKey = meshKey, MeshName = look.Mesh.name };
            captured.Mesh = Once(meshKey, CopyMesh, look);
            if (!isTextured) return captured;
            captured.TextureKey = textureKey;
            captured.TextureName = look.Texture.name;
            captured.IsTextureChanging = !(look.Texture is Texture2D);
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
            string mesh = $"{look.Mesh.GetInstanceID()} {look.VertexCount} {look.Submesh}";
            return $"mesh {mesh} {uvs} {look.Shader.UsesVertexColors}";
        }

        Asset CopyMesh(Look look)
        {
            if (!look.Mesh.isReadable) return Asset.Failed($"is not readable. Run {MenuPaths.MakeMeshesReadable}");
            bool isSurface = look.Mesh.GetTopology(look.Submesh) == MeshTopology.Triangles;
            return isSurface ? store.Add(new MeshCopy(look).Encode) : Asset.Failed("is not made of triangles");
        }

        Asset CopyTexture(Look look)
        {
            byte[] picture = TextureCopy.Encode(look.Texture, look.NeedsAlpha);
            return store.Add(() => picture);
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
