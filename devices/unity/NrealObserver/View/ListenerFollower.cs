namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;
    using UnityEngine.SceneManagement;

    /// <summary>Keeps a SoundTap beside whichever AudioListener is active.</summary>
    internal sealed class ListenerFollower : IDisposable
    {
        const string SharedObjectNote =
            "The AudioListener's object has an AudioSource too, so Unity may give spectators only that one's sound. " +
            "Move the AudioSource to a child.";

        readonly Client client;
        AudioListener listener;
        SoundTap tap;
        bool isSearchDue = true; // a search is slow and allocates, so it needs a reason
        string note;

        public ListenerFollower(Client client)
        {
            this.client = client;
            SceneManager.sceneLoaded += OnSceneLoaded;
        }

        public void Update(bool isWanted)
        {
            bool isTapped = !ReferenceEquals(tap, null);
            if (isWanted && tap != null && listener != null && listener.isActiveAndEnabled) return;
            if (isTapped || !isWanted) Detach();
            if (!isWanted || !isSearchDue) return;
            isSearchDue = false;
            listener = Array.Find(Resources.FindObjectsOfTypeAll<AudioListener>(), found => found.isActiveAndEnabled);
            if (listener == null) return;
            tap = listener.gameObject.AddComponent<SoundTap>();
            tap.Link = client.View;
            client.Notes.ReplaceAtOnce(ref note, listener.GetComponent<AudioSource>() != null ? SharedObjectNote : null);
        }

        public void Dispose()
        {
            SceneManager.sceneLoaded -= OnSceneLoaded;
            Detach();
        }

        void Detach()
        {
            if (tap != null) UnityEngine.Object.Destroy(tap);
            tap = null;
            isSearchDue = true;
        }

        void OnSceneLoaded(Scene scene, LoadSceneMode mode) => isSearchDue = true;
    }
}
