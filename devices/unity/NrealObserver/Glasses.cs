namespace NrealObserver
{
    using NRKernal;
    using UnityEngine;

    /// <summary>The state of tracking, read only through members that every NRSDK from 1.2 has.</summary>
    internal static class Glasses
    {
        // SessionStatus will not do: its good value was renamed in 1.3.
        public static bool IsTracking => NRFrame.LostTrackingReason == LostTrackingReason.NONE;

        /// <summary>False on 3DoF glasses, where the SDK reports good tracking all the same.</summary>
        public static bool TracksPosition
        {
            get
            {
                const int SixDof = 0; // its enum moved in 2.0
                NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
                return tracker == null || (int)tracker.TrackingMode == SixDof;
            }
        }

        /// <summary>
        /// The direction against gravity, in the app's world. A tilted rig or a recentre of pitch turns it.
        /// </summary>
        public static Vector3 Up
        {
            get
            {
#if NREAL_OBSERVER_NRSDK_1_9
                return ConversionUtility.ApiWorldToUnityWorld(Pose.identity).rotation * Vector3.up;
#else
                return Rig == null ? Vector3.up : Rig.rotation * Vector3.up;
#endif
            }
        }

        /// <summary>Null until the session exists.</summary>
        public static Transform Head
        {
            get
            {
                NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
                return tracker == null ? null : tracker.transform;
            }
        }

        /// <summary>
        /// A camera that draws for the wearer, or null. The centre one does so only in the editor and with Unity XR.
        /// </summary>
        public static Camera Camera
        {
            get
            {
                NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
                if (tracker == null) return null;
                Camera centre = tracker.centerCamera;
                bool isCentreDrawing = centre != null && centre.enabled && centre.cullingMask != 0;
                return isCentreDrawing || tracker.leftCamera == null ? centre : tracker.leftCamera;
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
