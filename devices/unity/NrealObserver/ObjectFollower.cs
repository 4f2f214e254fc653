namespace NrealObserver
{
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>One ObservedObject and the renderers under it.</summary>
    internal sealed class ObjectFollower
    {
        const long ScanPeriod = Clock.Second / 4;

        static readonly List<Renderer> foundRenderers = new List<Renderer>();
        static readonly List<ObservedObject> foundTags = new List<ObservedObject>();
        static readonly List<Canvas> foundCanvases = new List<Canvas>();
        static readonly HashSet<Renderer> unfollowed = new HashSet<Renderer>();

        readonly Client client;
        readonly AssetCapture capture;
        readonly string key;
        readonly List<RendererFollower> renderers = new List<RendererFollower>();
        long scanDue;
        int hierarchyCount;
        string canvasNote, instancesNote;

        public ObjectFollower(ObservedObject tag, Client client, AssetCapture capture)
        {
            Tag = tag;
            key = tag.ChooseKey();
            this.client = client;
            this.capture = capture;
        }

        public ObservedObject Tag { get; }

        /// <summary>Null until its first meshes and textures are captured, so that it never shows half made.</summary>
        public Entity Entity { get; private set; }

        public static string CanvasNote(string key) => $"{key}: its UI canvas is not sent.";

        public void Sample(long now, int cullingMask)
        {
            Transform root = Tag.transform;
            // A child that is spawned changes the count, and so is found at once.
            if (now >= scanDue || root.hierarchyCount != hierarchyCount) Scan(root, now);

            bool isCaptured = true;
            foreach (RendererFollower renderer in renderers) isCaptured &= renderer.Inspect(now);
            if (Entity == null && isCaptured && !client.Entities.IsFull) Entity = client.Entities.AddObject(key);
            if (Entity == null) return;

            // A model from the scene file stands in for the whole object, so the object's own layer counts too.
            bool isSeen = (cullingMask >> Tag.gameObject.layer & 1) != 0;
            uint? firstColor = null;
            foreach (RendererFollower renderer in renderers)
            {
                renderer.Sample(Entity, root, cullingMask);
                isSeen = isSeen || renderer.IsDrawn(cullingMask);
                firstColor = firstColor ?? renderer.FirstColor;
            }
            Scale scale = Conversions.ToScale(root.lossyScale);
            SampleFlags flags = isSeen ? Tag.TakeFlags() : Tag.TakeFlags() & ~SampleFlags.Visible;
            Entity.Set(Conversions.WorldPose(root), flags, scale, firstColor ?? Entity.White);
            Entity.Event = Entity.Event ?? Tag.TakeEvent();
        }

        public void Remove()
        {
            foreach (RendererFollower renderer in renderers) renderer.Remove();
            client.Notes.Replace(ref canvasNote, null);
            client.Notes.Replace(ref instancesNote, null);
            Entity?.Remove();
        }

        void Scan(Transform root, long now)
        {
            scanDue = now + ScanPeriod;
            hierarchyCount = root.hierarchyCount;
            root.GetComponentsInChildren(true, foundRenderers);
            root.GetComponentsInChildren(true, foundTags);
            root.GetComponentsInChildren(true, foundCanvases);

            unfollowed.Clear();
            foreach (Renderer renderer in foundRenderers)
            {
                if (!BelongsToInnerTag(renderer)) unfollowed.Add(renderer);
            }
            for (int i = renderers.Count - 1; i >= 0; i--)
            {
                if (unfollowed.Remove(renderers[i].Renderer)) continue;
                renderers[i].Remove();
                renderers.RemoveAt(i);
            }
            foreach (Renderer renderer in foundRenderers)
            {
                if (!unfollowed.Contains(renderer)) continue;
                renderers.Add(new RendererFollower(renderer, key, client, capture));
            }

            bool hasCanvas = foundCanvases.Count > 0;
            client.Notes.Replace(ref canvasNote, hasCanvas ? canvasNote ?? CanvasNote(key) : null);
            bool hasInstances = ScriptedDrawing.IsUnder(root);
            client.Notes.Replace(ref instancesNote, hasInstances ? instancesNote ?? ScriptedDrawing.NoteOf(key) : null);
        }

        bool BelongsToInnerTag(Renderer renderer)
        {
            foreach (ObservedObject other in foundTags)
            {
                if (other != Tag && renderer.transform.IsChildOf(other.transform)) return true;
            }
            return false;
        }
    }
}
