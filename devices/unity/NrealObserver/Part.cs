namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>One submesh with its material. A new look replaces its entity once the assets are in.</summary>
    internal sealed class Part
    {
        readonly string key, label;
        readonly Client client;
        readonly AssetCapture capture;
        Look look;
        Asset meshAsset, textureAsset;
        bool isCaptured, isOutdated;
        Entity entity;
        string shaderNote, meshNote, textureNote;

        public Part(string key, string label, Client client, AssetCapture capture)
        {
            this.key = key;
            this.label = label;
            this.client = client;
            this.capture = capture;
        }

        public uint Color { get; private set; } = Entity.White;

        /// <returns>False while something is still to be captured.</returns>
        public bool Inspect(Mesh mesh, int submesh, Material material, MaterialPropertyBlock overrides)
        {
            if (material == null)
            {
                Remove();
                return true;
            }
            ShaderTraits shader = ShaderTraits.Of(material);
            Color = Conversions.ToBits(shader.ColorOf(material, overrides));
            var current = new Look(mesh, submesh, material, shader);
            if (!current.SameAs(look))
            {
                look = current;
                meshAsset = textureAsset = null;
                isCaptured = false;
                Pin(ref shaderNote, shader.Problem);
            }
            if (!isCaptured) isCaptured = isOutdated = Capture();
            return isCaptured;
        }

        public void Sample(Entity parent, RigidPose pose, SampleFlags flags, Scale scale)
        {
            if (isOutdated && isCaptured && !client.Entities.IsFull)
            {
                isOutdated = false;
                RemoveEntity();
                if (meshAsset != null && meshAsset.Problem == null)
                {
                    AssetHash texture = textureAsset?.Hash ?? default(AssetHash);
                    entity = client.Entities.AddPart(parent, key, look.Flags, meshAsset.Hash, texture);
                }
            }
            entity?.Set(pose, flags, scale, Color);
        }

        public void Remove()
        {
            RemoveEntity();
            look = default(Look);
            isCaptured = false;
            Pin(ref shaderNote, null);
            Pin(ref meshNote, null);
            Pin(ref textureNote, null);
        }

        bool Capture()
        {
            if (look.Shader.IsSendable)
            {
                meshAsset = meshAsset ?? capture.MeshOf(look);
                if (meshAsset == null || !meshAsset.IsSettled) return false;
                if (meshAsset.Problem == null && look.Texture != null)
                {
                    textureAsset = textureAsset ?? capture.TextureOf(look);
                    if (textureAsset == null || !textureAsset.IsSettled) return false;
                }
            }
            Pin(ref meshNote, Describe("mesh", look.Mesh, meshAsset?.Problem));
            Pin(ref textureNote, Describe("texture", look.Texture, textureAsset?.Problem ?? ChangingTexture()));
            return true;
        }

        string ChangingTexture() => look.Texture is Texture2D || textureAsset == null ? null : "is sent as one still";

        static string Describe(string kind, Object asset, string problem)
        {
            return problem == null ? null : $"its {kind} '{asset.name}' {problem}";
        }

        void Pin(ref string note, string problem)
        {
            client.Notes.Replace(ref note, problem == null ? null : $"{label}: {problem}.");
        }

        void RemoveEntity()
        {
            entity?.Remove();
            entity = null;
        }
    }
}
