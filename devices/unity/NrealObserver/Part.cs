namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>One submesh with its material. A new look replaces its entity once the assets are in.</summary>
    internal sealed class Part
    {
        const int LooksPerSecond = 4, LooksAtOnce = 6;
        const string RestlessProblem = "its mesh or material changes too often, so it is sent 4 times a second";
        const string EditedProblem = "its mesh is edited in place, and is sent again up to 4 times a second";
        const string RepaintedProblem = "its texture is edited in place, and is sent as one still";

        readonly string key, label;
        readonly Client client;
        readonly AssetCapture capture;
        readonly Allowance looks = new Allowance(LooksPerSecond, LooksAtOnce);
        Look look; // the last that was taken
        CapturedLook shown, next;
        Entity entity;
        bool isColorOverridden, isHidden;
        string glowProblem;
        string shaderNote, glowNote, meshNote, textureNote, restlessNote, editedNote, repaintedNote;

        public Part(string key, string label, Client client, AssetCapture capture)
        {
            this.key = key;
            this.label = label;
            this.client = client;
            this.capture = capture;
        }

        public uint Color { get; private set; } = Entity.White;

        /// <returns>False while its first look is still to be captured.</returns>
        public bool Inspect(long now, Renderer renderer, Look current, Material material, MaterialPropertyBlock overrides)
        {
            ShaderTraits shader = current.Shader;
            Color = Conversions.ToBits(shader.ColorOf(material, overrides, ref isColorOverridden));
            isHidden = !shader.WritesColor(material) || Clipping.Hides(renderer, material, overrides);
            NoteGlow(shader.GlowProblemOf(material));
            bool isRepainted = current.Texture == look.Texture && current.TextureUpdates != look.TextureUpdates;
            if (isRepainted && repaintedNote == null && textureNote == null) Pin(ref repaintedNote, RepaintedProblem);
            // One that is on its way is seen through, or a mesh that is new in every frame would never arrive.
            if (next == null && !current.SameAs(look)) Take(now, current);
            return shown != null || (next != null && next.IsSettled);
        }

        public void Sample(Entity parent, RigidPose pose, SampleFlags flags, Scale scale)
        {
            if (next != null && next.IsSettled && !client.Entities.IsFull) ShowNext(parent);
            entity?.Set(pose, isHidden ? SampleFlags.None : flags, scale, Color);
        }

        public void Remove()
        {
            Hide();
            capture.Release(ref next);
            look = default(Look);
            NoteGlow(null);
            Pin(ref shaderNote, null);
            Pin(ref meshNote, null);
            Pin(ref textureNote, null);
            Pin(ref restlessNote, null);
            Pin(ref editedNote, null);
            Pin(ref repaintedNote, null);
        }

        void Take(long now, Look current)
        {
            if (looks.IsSpent(now))
            {
                if (restlessNote == null) Pin(ref restlessNote, RestlessProblem);
                return;
            }
            next = capture.Take(current);
            if (next == null) return;
            looks.Spend(now);
            if (current.IsEditOf(look)) Pin(ref editedNote, EditedProblem);
            Pin(ref shaderNote, current.Shader.Problem);
            look = current;
        }

        void ShowNext(Entity parent)
        {
            Hide();
            shown = next;
            next = null;
            Pin(ref meshNote, shown.MeshProblem);
            Pin(ref textureNote, shown.TextureProblem);
            if (!shown.HasMesh) return;
            AssetHash texture = shown.Texture?.Hash ?? default(AssetHash);
            entity = client.Entities.AddPart(parent, key, shown.Flags, shown.Mesh.Hash, texture);
        }

        void Hide()
        {
            entity?.Remove();
            entity = null;
            capture.Release(ref shown);
        }

        void NoteGlow(string problem)
        {
            if (problem != glowProblem) Pin(ref glowNote, problem);
            glowProblem = problem;
        }

        void Pin(ref string note, string problem)
        {
            client.Notes.Replace(ref note, problem == null ? null : $"{label}: {problem}.");
        }
    }
}
