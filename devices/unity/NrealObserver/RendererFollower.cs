namespace NrealObserver
{
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>One renderer under a tagged object, with a part for each material that it draws.</summary>
    internal sealed class RendererFollower
    {
        // Rounding makes a rigid child tremble against a moving parent, which is not worth a sample.
        const double TrembleMetres = 0.00005, TrembleDegrees = 0.002;

        static readonly List<Material> materials = new List<Material>();

        readonly Renderer renderer;
        readonly MeshSource source;
        readonly string key, label;
        readonly Client client;
        readonly AssetCapture capture;
        readonly List<Part> parts = new List<Part>();
        readonly MeshWatcher watcher = new MeshWatcher();
        MaterialPropertyBlock shared, own;
        RigidPose pose = RigidPose.Identity;
        string note;

        public RendererFollower(Renderer renderer, string objectKey, Client client, AssetCapture capture)
        {
            this.renderer = renderer;
            this.client = client;
            this.capture = capture;
            key = KeyOf(renderer);
            label = LabelOf(renderer, objectKey);
            source = new MeshSource(renderer);
            if (source.Problem != null) client.Notes.Replace(ref note, $"{label}: {source.Problem}.");
        }

        public Renderer Renderer => renderer;
        public uint? FirstColor => parts.Count > 0 ? parts[0].Color : (uint?)null;

        public static string LabelOf(Renderer renderer, string objectKey)
        {
            string key = KeyOf(renderer);
            return key == objectKey ? key : $"{objectKey}/{key}";
        }

        /// <summary>Notices another mesh, material or colour.</summary>
        /// <returns>False while something is still to be captured.</returns>
        public bool Inspect(long now)
        {
            if (source.IsAwaitingBake)
            {
                if (!capture.TakeTurn()) return false;
                source.Bake();
            }
            Mesh mesh = renderer == null ? null : source.Mesh;
            if (mesh == null)
            {
                KeepParts(0);
                return true;
            }
            if (!watcher.Watch(now, mesh, capture)) return false;
            renderer.GetSharedMaterials(materials);
            KeepParts(mesh.subMeshCount > 0 ? materials.Count : 0);
            shared = shared ?? new MaterialPropertyBlock();
            own = own ?? new MaterialPropertyBlock();
            renderer.GetPropertyBlock(shared);
            bool isCaptured = true;
            for (int i = 0; i < parts.Count; i++) isCaptured &= InspectPart(now, i);
            return isCaptured;
        }

        public bool IsDrawn(int cullingMask)
        {
            if (renderer == null || !renderer.enabled) return false;
#if UNITY_2019_3_OR_NEWER
            if (renderer.forceRenderingOff) return false;
#endif
            GameObject owner = renderer.gameObject;
            return owner.activeInHierarchy && (cullingMask >> owner.layer & 1) != 0
                && renderer.shadowCastingMode != UnityEngine.Rendering.ShadowCastingMode.ShadowsOnly;
        }

        public void Sample(Entity parent, Transform root, int cullingMask)
        {
            if (parts.Count == 0) return;
            Transform transform = renderer.transform;
            Quaternion rootFromWorld = Quaternion.Inverse(root.rotation);
            RigidPose measured = Conversions.ToPose(
                rootFromWorld * (transform.position - root.position), rootFromWorld * transform.rotation);
            if (!measured.IsWithin(pose, TrembleMetres, TrembleDegrees)) pose = measured;

            SampleFlags flags = IsDrawn(cullingMask) ? SampleFlags.Visible : SampleFlags.None;
            foreach (Part part in parts) part.Sample(parent, pose, flags, source.Scale);
        }

        public void Remove()
        {
            KeepParts(0);
            source.Dispose();
            client.Notes.Replace(ref note, null);
        }

        static string KeyOf(Renderer renderer) => renderer.name.Replace("(Clone)", "").Trim();

        bool InspectPart(long now, int index)
        {
            Material material = materials[index];
            if (material == null)
            {
                parts[index].Remove();
                return true;
            }
            // As in Unity, a material's own block replaces the renderer's, and further materials redraw the last submesh.
            renderer.GetPropertyBlock(own, index);
            MaterialPropertyBlock overrides = own.isEmpty ? shared : own;
            var look = new Look(watcher, Mathf.Min(index, watcher.Mesh.subMeshCount - 1), material, overrides);
            return parts[index].Inspect(now, renderer, look, material, overrides);
        }

        void KeepParts(int count)
        {
            while (parts.Count < count) parts.Add(new Part(key, label, client, capture));
            while (parts.Count > count)
            {
                parts[parts.Count - 1].Remove();
                parts.RemoveAt(parts.Count - 1);
            }
        }
    }
}
