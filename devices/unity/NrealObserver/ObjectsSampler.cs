namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using NrealObserver.Core;

    /// <summary>Keeps a follower for each ObservedObject, as they are spawned and destroyed.</summary>
    internal sealed class ObjectsSampler
    {
        const string FullNote = "There are more than 4,096 objects and parts, so some are not sent.";

        readonly Client client;
        readonly LayerMasks masks;
        readonly AssetCapture capture;
        readonly List<ObjectFollower> followers = new List<ObjectFollower>();
        readonly HashSet<ObservedObject> followed = new HashSet<ObservedObject>();
        string note;

        public ObjectsSampler(Client client, LayerMasks masks)
        {
            this.client = client;
            this.masks = masks;
            capture = new AssetCapture(client.Assets);
        }

        public bool IsAwaitingAny { get; private set; }

        public void Sample(long now)
        {
            DropDestroyed();
            foreach (ObservedObject tag in ObservedObject.All)
            {
                bool isNew = tag != null && followed.Add(tag);
                if (isNew) followers.Add(new ObjectFollower(tag, client, capture));
            }
            capture.BeginFrame();
            IsAwaitingAny = false;
            foreach (ObjectFollower follower in followers)
            {
                try
                {
                    follower.Sample(now, masks.Spectator);
                    IsAwaitingAny |= follower.Entity == null;
                }
                catch (Exception error)
                {
                    Faults.Report(error);
                }
            }
            client.Notes.Replace(ref note, client.Entities.IsFull ? FullNote : null);
        }

        public void DeliverCall(int id, string method)
        {
            ObjectFollower follower = followers.Find(candidate => candidate.Entity?.Id == id);
            if (follower != null && follower.Tag != null) follower.Tag.DeliverCall(method);
        }

        void DropDestroyed()
        {
            for (int i = followers.Count - 1; i >= 0; i--)
            {
                if (followers[i].Tag != null) continue;
                followed.Remove(followers[i].Tag);
                followers[i].Remove();
                followers.RemoveAt(i);
            }
        }
    }
}
