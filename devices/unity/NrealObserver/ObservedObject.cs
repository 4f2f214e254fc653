namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Add it to each object or prefab that spectators should see. Its children go with it.</summary>
    [AddComponentMenu("Nreal Observer/Observed Object")]
    [DisallowMultipleComponent]
    public sealed class ObservedObject : MonoBehaviour
    {
        const int MaxWaitingEvents = 16;

        internal static readonly List<ObservedObject> All = new List<ObservedObject>();

        [Tooltip("Its name in the scene file and on the dashboard. Leave it empty to use the object's name.")]
        public string Key = "";

        readonly Queue<string> events = new Queue<string>();
        bool isTeleporting;

        /// <summary>The dashboard called this method on the object.</summary>
        public event Action<string> Called;

        public bool Grabbed { get; set; }

        /// <summary>Sixteen bits for the app, sent with each pose.</summary>
        public ushort AppFlags { get; set; }

        /// <summary>Call it when the object jumps, so that spectators do not see it slide.</summary>
        public void Teleport() => isTeleporting = true;

        /// <summary>Tells the service that something happened to the object, which may start a clip of its model.</summary>
        public void Trigger(string eventName)
        {
            if (string.IsNullOrEmpty(eventName)) return;
            if (events.Count == MaxWaitingEvents) events.Dequeue();
            events.Enqueue(eventName);
        }

        internal string TakeEvent() => events.Count > 0 ? events.Dequeue() : null;

        internal string ChooseKey()
        {
            if (!string.IsNullOrEmpty(Key)) return Key;
            string key = name.Replace("(Clone)", "").Trim();
            if (key == "") return "Object";
            // The service would take it for the wearer's.
            return key.Equals(HeadSampler.Key, StringComparison.OrdinalIgnoreCase) ? key + " object" : key;
        }

        /// <summary>For sampled frames only, so a teleport outlasts the frames that the rate cap skips.</summary>
        internal SampleFlags TakeFlags()
        {
            var flags = (SampleFlags)((uint)AppFlags << 16);
            if (isActiveAndEnabled) flags |= SampleFlags.Visible;
            if (Grabbed) flags |= SampleFlags.Grabbed;
            if (isTeleporting) flags |= SampleFlags.Teleported;
            isTeleporting = false;
            return flags;
        }

        internal void DeliverCall(string method) => Called?.Invoke(method);

        void Awake() => All.Add(this);

        // A pooled object comes back somewhere else.
        void OnEnable() => Teleport();

        void OnDestroy() => All.Remove(this);
    }
}
