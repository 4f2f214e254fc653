namespace NrealObserver
{
    using NRKernal;
    using UnityEngine;

    /// <summary>The state of tracking, read only through members that every NRSDK from 1.2 has.</summary>
    internal static class Glasses
    {
        // SessionStatus will not do: its good value was renamed in 1.3.
        public static bool IsTracking => NRFrame.LostTrackingReason == LostTrackingReason.NONE;

        /// <summary>Null until the session exists.</summary>
        public static Transform Head
        {
            get
            {
                NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
                return tracker == null ? null : tracker.transform;
            }
        }

        /// <summary>The transform whose local space the head is tracked in, or null if that is the world's.</summary>
        public static Transform Rig
        {
            get
            {
                NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
                return tracker == null || !tracker.UseRelative ? null : tracker.transform.parent;
            }
        }
    }
}
