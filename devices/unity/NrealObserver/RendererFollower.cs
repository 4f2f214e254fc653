namespace NrealObserver
{
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>One renderer under a tagged object, with a part for each submesh that it draws.</summary>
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
        MaterialPropertyBlock overrides;
        RigidPose pose = RigidPose.Identity;
        string note;

        public RendererFollower(Renderer renderer, string objectKey, Client client, AssetCapture capture)
        {
            this.renderer = renderer;
            this.client = client;
            this.capture = capture;
            RendererId = renderer.GetInstanceID();
            key = KeyOf(renderer);
            label = LabelOf(renderer, objectKey);
            source = new MeshSource(renderer);
            if (source.Problem != null) client.Notes.Replace(ref note, $"{label}: {source.Problem}.");
        }

        public int RendererId { get; }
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
            renderer.GetSharedMaterials(materials);
            KeepParts(Mathf.Min(mesh.subMeshCount, materials.Count));
            overrides = overrides ?? new MaterialPropertyBlock();
            renderer.GetPropertyBlock(overrides);
            bool isCaptured = true;
            for (int i = 0; i < parts.Count; i++) isCaptured &= parts[i].Inspect(now, mesh, i, materials[i], overrides);
            return isCaptured;
        }

        public void Sample(Entity parent, Transform root)
        {
            if (parts.Count == 0) return;
            Transform transform = renderer.transform;
            Quaternion rootFromWorld = Quaternion.Inverse(root.rotation);
            RigidPose measured = Conversions.ToPose(
                rootFromWorld * (transform.position - root.position), rootFromWorld * transform.rotation);
            if (!measured.IsWithin(pose, TrembleMetres, TrembleDegrees)) pose = measured;

            bool isVisible = renderer.enabled && renderer.gameObject.activeInHierarchy;
            SampleFlags flags = isVisible ? SampleFlags.Visible : SampleFlags.None;
            foreach (Part part in parts) part.Sample(parent, pose, flags, source.Scale);
        }

        public void Remove()
        {
            KeepParts(0);
            source.Dispose();
            client.Notes.Replace(ref note, null);
        }

        static string KeyOf(Renderer renderer) => renderer.name.Replace("(Clone)", "").Trim();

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
