namespace NrealObserver
{
    using UnityEngine;

    /// <summary>The Observer's work in each frame, kept apart as a script has one order for all its messages.</summary>
    [AddComponentMenu("")] // the Observer adds it
    [DefaultExecutionOrder(32000)] // after the app's own LateUpdate, so that it samples what is drawn
    internal sealed class ObserverLoop : MonoBehaviour
    {
        public Observer Observer { get; set; }

        void Start() => Observer.Connect();

        void Update() => Observer.DeliverReceived();

        void LateUpdate() => Observer.Sample();

        void OnApplicationQuit() => Observer.SayGoodbye();
    }
}
