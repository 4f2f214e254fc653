// Stand-ins for NRSDK 1.2, or for 1.3 with STUB_NRSDK_1_3, or for 1.9.3 with STUB_NRSDK_1_9, or for 2.x with STUB_NRSDK_2 as well.
// Like the real one, it is compiled with the app. Private members have their real names where the shim reflects on them.
using System;
using System.Collections.Generic;
using UnityEngine;

namespace NRKernal
{
#if STUB_NRSDK_1_9
    public enum LostTrackingReason { PRE_INITIALIZING = -1, NONE, INITIALIZING, EXCESSIVE_MOTION, INSUFFICIENT_FEATURES, RELOCALIZING, ENTER_VRMODE }
    public enum SessionState { UnInitialized, Initialized, Running }

    public partial class NRFrame
    {
        public static SessionState SessionStatus => SessionState.Running;
        public static ulong CurrentPoseTimeStamp => NRTrackingSubsystem.StubNowNs + (ulong)NRTrackingSubsystem.StubLeadNs;
    }

    public partial class NRSessionManager
    {
        public static NRDevice.GlassesEvent OnGlassesStateChanged;

        public NRTrackingSubsystem TrackingSubSystem { get; } = new NRTrackingSubsystem();
        public NRTrackableManager TrackableFactory { get; set; } = new NRTrackableManager();
    }

    public class NRTrackingSubsystem
    {
        public const ulong StubNowNs = 987654321000000; // the glasses' clock has an origin of its own
        public static long StubLeadNs = 45000000;

        public ulong GetHMDTimeNanos() => StubNowNs;
    }

    public partial class NRTrackableManager { }
#else
    internal enum LostTrackingReason { NONE, INITIALIZING, EXCESSIVE_MOTION, INSUFFICIENT_FEATURES, RELOCALIZING }
    internal partial class NRFrame { }
    internal partial class NRSessionManager { public NativeInterface NativeAPI { get; set; } = new NativeInterface(); }
    internal class NativeInterface { public NRTrackableManager TrackableFactory { get; set; } = new NRTrackableManager(); }
    internal partial class NRTrackableManager { }
#endif

    public enum TrackingState { Tracking, Paused, Stopped }
    public enum NRTrackableQueryFilter { All, New }
    public enum TrackableImageFindingMode { DISABLE, ENABLE }
    public enum ControllerHandEnum { Right, Left }
    public enum ControllerButton { TRIGGER = 1, APP = 2, HOME = 4, GRIP = 8, TOUCHPAD_BUTTON = 16 }
    public enum ControllerAnchorEnum { GazePoseTrackerAnchor, RightPoseTrackerAnchor, LeftPoseTrackerAnchor, RightModelAnchor, LeftModelAnchor, RightLaserAnchor, LeftLaserAnchor }
#if STUB_NRSDK_2
    public enum TrackingType { Tracking6Dof, Tracking3Dof }
#endif

    partial class NRSessionManager
    {
        public static NRSessionManager Instance { get; } = new NRSessionManager();
        public NRHMDPoseTracker NRHMDPoseTracker { get; set; }
        public NRSessionBehaviour NRSessionBehaviour { get; set; }
    }

#if STUB_NRSDK_1_9 || STUB_NRSDK_1_3
    public class NRDevice
    {
        public delegate void GlassesEvent(GlassesEventType change);
#if STUB_NRSDK_2
        public enum GlassesEventType { UnKnow, PutOn, PutOff } // as in 2.4
#elif STUB_NRSDK_1_9
        public enum GlassesEventType { PutOn, PutOff }
#else
        public enum GlassesEventType { PutOn, PutOff, PlugOut }
#endif
#if STUB_NRSDK_1_9
        public static void StubRaise(GlassesEventType change) => NRSessionManager.OnGlassesStateChanged?.Invoke(change);
#else
        public static event GlassesEvent OnGlassesStateChanged;

        public static void StubRaise(GlassesEventType change) => OnGlassesStateChanged?.Invoke(change);
#endif
    }
#endif

    public class NRSessionBehaviour : MonoBehaviour { public NRSessionConfig SessionConfig = new NRSessionConfig(); }
    public class NRTrackingImageDatabase : UnityEngine.Object { public int Count => 2; }

    public class NRSessionConfig : UnityEngine.Object
    {
        public TrackableImageFindingMode ImageTrackingMode = TrackableImageFindingMode.ENABLE;
        public NRTrackingImageDatabase TrackingImageDatabase = new NRTrackingImageDatabase();
    }

    partial class NRFrame
    {
        public static readonly List<NRTrackable> StubTrackables = new List<NRTrackable>();

        public static LostTrackingReason LostTrackingReason { get; set; }

        public static void GetTrackables<T>(List<T> trackables, NRTrackableQueryFilter filter) where T : NRTrackable
        {
#if STUB_NRSDK_1_9
            NRSessionManager.Instance.TrackableFactory.GetTrackables(trackables, filter);
#else
            NRSessionManager.Instance.NativeAPI.TrackableFactory.GetTrackables(trackables, filter);
#endif
        }
    }

    partial class NRTrackableManager
    {
        readonly List<NRTrackable> m_NewTrackables = new List<NRTrackable>();
        readonly HashSet<NRTrackable> m_OldTrackables = new HashSet<NRTrackable>();

        // The trap: a call with either filter, and for any type, uses up all the new ones.
        public void GetTrackables<T>(List<T> trackables, NRTrackableQueryFilter filter) where T : NRTrackable
        {
            m_NewTrackables.Clear();
            foreach (NRTrackable trackable in NRFrame.StubTrackables)
            {
                if (m_OldTrackables.Add(trackable)) m_NewTrackables.Add(trackable);
            }
            trackables.Clear();
            foreach (NRTrackable trackable in filter == NRTrackableQueryFilter.New ? m_NewTrackables : NRFrame.StubTrackables)
            {
                if (trackable is T) trackables.Add((T)trackable);
            }
        }
    }

    public class NRHMDPoseTracker : MonoBehaviour
    {
        public bool UseRelative;
        public Camera leftCamera, centerCamera, rightCamera;
        public Quaternion StubWorldOffset = Quaternion.identity; // the rotation of its cachedWorldMatrix
        public int StubTrackingMode;

        public TrackingType TrackingMode => (TrackingType)StubTrackingMode;

#if STUB_NRSDK_2
        public delegate void OnWorldPoseResetEvent();
        public static event OnWorldPoseResetEvent OnWorldPoseReset;

        public void ResetWorldMatrix(bool resetPitch = false)
        {
            if (resetPitch) StubWorldOffset = Quaternion.Inverse(transform.localRotation);
            OnWorldPoseReset?.Invoke();
        }
#else
        public enum TrackingType { Tracking6Dof, Tracking3Dof }
#endif
    }

    public abstract class NRTrackable
    {
        public int StubIndex;
        public Pose StubPose;
        public TrackingState StubState;

        public int GetDataBaseIndex() => StubIndex;
        public TrackingState GetTrackingState() => StubState;
#if STUB_NRSDK_1_9
        public Pose GetCenterPose() => ConversionUtility.ApiWorldToUnityWorld(StubPose);
#else
        public Pose GetCenterPose() => StubPose;
#endif
    }

    public class ConversionUtility
    {
#if STUB_NRSDK_1_9
        public static Pose ApiWorldToUnityWorld(Pose pose)
        {
            NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
            pose = new Pose(tracker.StubWorldOffset * pose.position, tracker.StubWorldOffset * pose.rotation);
            Transform rig = tracker.UseRelative ? tracker.transform.parent : null;
            return rig == null ? pose : new Pose(rig.position + rig.rotation * pose.position, rig.rotation * pose.rotation);
        }
#endif
    }

    public class NRTrackablePlane : NRTrackable { }
    public class NRTrackableImage : NRTrackable { }

    public class ControllerAnchorsHelper
    {
        public Transform StubRightModel;

        public Transform GetAnchor(ControllerAnchorEnum anchor) => anchor == ControllerAnchorEnum.RightModelAnchor ? StubRightModel : null;
    }

    public class NRInput
    {
        public static ControllerButton StubPressed;
        public static bool StubIsBroken;

        public static ControllerAnchorsHelper AnchorsHelper { get; } = new ControllerAnchorsHelper();
        public static bool GetButton(ControllerHandEnum hand, ControllerButton button) => (StubPressed & button) != 0;

        public static bool CheckControllerAvailable(ControllerHandEnum hand)
        {
            if (StubIsBroken) throw new InvalidOperationException("The controller's driver is broken.");
#if STUB_NRSDK_1_9
            if (Hands.IsRunning) return Hands.GetHandState((HandEnum)hand).pointerPoseValid;
#endif
            return hand == ControllerHandEnum.Right && AnchorsHelper.StubRightModel != null;
        }

#if STUB_NRSDK_1_9
        public static HandsManager Hands { get; } = new HandsManager();
#endif
    }

#if STUB_NRSDK_1_9
    public enum HandEnum { None = -1, RightHand, LeftHand }

    public enum HandJointID
    {
        Invalid = -1, Wrist, Palm, ThumbMetacarpal, ThumbProximal, ThumbDistal, ThumbTip,
        IndexProximal, IndexMiddle, IndexDistal, IndexTip, MiddleProximal, MiddleMiddle, MiddleDistal, MiddleTip,
        RingProximal, RingMiddle, RingDistal, RingTip, PinkyMetacarpal, PinkyProximal, PinkyMiddle, PinkyDistal, PinkyTip,
    }

    public class HandState
    {
        public bool isTracked, isPinching, pointerPoseValid;

        public Pose GetJointPose(HandJointID joint) => new Pose(new Vector3(0.01f * (int)joint, 1, 0), Quaternion.identity);
    }

    public class HandsManager
    {
        readonly HandState[] states = { new HandState(), new HandState() };

        public bool IsRunning { get; private set; }
        public HandState GetHandState(HandEnum hand) => states[(int)hand];

        // As ControllerTracker does, this deactivates the model's anchor, and leaves it where it was.
        public void StubStart()
        {
            IsRunning = true;
            NRInput.AnchorsHelper.StubRightModel?.gameObject.SetActive(false);
        }
    }
#endif
}
