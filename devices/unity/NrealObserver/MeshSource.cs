namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Where a renderer's mesh comes from: its filter, one bake of its skin, or nowhere.</summary>
    internal sealed class MeshSource : IDisposable
    {
        readonly Renderer renderer;
        readonly MeshFilter filter;
        readonly SkinnedMeshRenderer skin;
        Mesh baked, bakedFrom;
        Vector3 bakedScale = Vector3.one;

        public MeshSource(Renderer renderer)
        {
            this.renderer = renderer;
            if (IsCoarserLevelOfDetail(renderer)) return;
            skin = renderer as SkinnedMeshRenderer;
            if (skin != null)
            {
                Problem = "its skinned mesh is sent in one pose, without animation";
            }
            else if (renderer.isPartOfStaticBatch)
            {
                Problem = "it is statically batched, so its mesh is not sent. Untick Batching Static";
            }
            else if (renderer is MeshRenderer)
            {
                filter = renderer.GetComponent<MeshFilter>();
                if (filter == null) Problem = "it has no MeshFilter, as with text, so it is not sent";
            }
            else
            {
                Problem = $"its {renderer.GetType().Name} is not sent, as only meshes are";
            }
        }

        /// <summary>How spectators will see it differently from the wearer, or null.</summary>
        public string Problem { get; }

        /// <summary>Null while there is nothing to send.</summary>
        public Mesh Mesh
        {
            get
            {
                Mesh mesh = filter != null ? filter.sharedMesh : skin != null ? baked : null;
                return mesh != null && mesh.vertexCount > 0 ? mesh : null;
            }
        }

        /// <summary>A hidden skin is not yet posed, and a flattened one would stay flat.</summary>
        public bool IsAwaitingBake
        {
            get
            {
                if (skin == null || skin.sharedMesh == null || skin.sharedMesh == bakedFrom) return false;
                Vector3 scale = skin.transform.lossyScale;
                return skin.gameObject.activeInHierarchy && scale.x != 0 && scale.y != 0 && scale.z != 0;
            }
        }

        /// <summary>A baked mesh already holds the scale that it was baked at.</summary>
        public Scale Scale
        {
            get
            {
                Vector3 scale = renderer.transform.lossyScale;
                return new Scale(scale.x / bakedScale.x, scale.y / bakedScale.y, scale.z / bakedScale.z);
            }
        }

        public void Bake()
        {
            Dispose();
            bakedFrom = skin.sharedMesh;
            bakedScale = skin.transform.lossyScale;
            baked = new Mesh { name = bakedFrom.name };
            skin.BakeMesh(baked);
        }

        public void Dispose()
        {
            if (baked != null) UnityEngine.Object.Destroy(baked);
        }

        static bool IsCoarserLevelOfDetail(Renderer renderer)
        {
            for (Transform ancestor = renderer.transform; ancestor != null; ancestor = ancestor.parent)
            {
                var group = ancestor.GetComponent<LODGroup>();
                if (group == null) continue;
                return Array.FindIndex(group.GetLODs(), level => Array.IndexOf(level.renderers, renderer) >= 0) > 0;
            }
            return false;
        }
    }
}
