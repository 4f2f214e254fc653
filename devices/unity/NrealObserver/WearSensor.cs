namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using NRKernal;

    /// <summary>
    /// The glasses' proximity sensor. NRSDK only reports its changes, so nothing is known until the first one.
    /// NRSDK 1.2 has no such event, and 2.4 has it only on the session.
    /// </summary>
    internal sealed class WearSensor : IDisposable
    {
        public WearSensor()
        {
#if NREAL_OBSERVER_NRSDK_1_9
            NRSessionManager.OnGlassesStateChanged += OnChange;
#elif NREAL_OBSERVER_WEAR_EVENT
            NRDevice.OnGlassesStateChanged += OnChange;
#endif
        }

        /// <summary>PutOn, PutOff, or None while it is not known.</summary>
        public SampleFlags Flags { get; private set; }

        /// <summary>For when the app is paused, as NRSDK then pauses the sensor too.</summary>
        public void Forget() => Flags = SampleFlags.None;

        public void Dispose()
        {
#if NREAL_OBSERVER_NRSDK_1_9
            NRSessionManager.OnGlassesStateChanged -= OnChange;
#elif NREAL_OBSERVER_WEAR_EVENT
            NRDevice.OnGlassesStateChanged -= OnChange;
#endif
        }

#if NREAL_OBSERVER_NRSDK_1_9 || NREAL_OBSERVER_WEAR_EVENT
        // The values differ between versions, and 1.3 also reports PlugOut.
        void OnChange(NRDevice.GlassesEventType change)
        {
            Flags = change == NRDevice.GlassesEventType.PutOn ? SampleFlags.PutOn : SampleFlags.PutOff;
        }
#endif
    }
}
