// Stand-ins for NRSDK 1.2, or for 2.x if STUB_NRSDK_2 is defined. Like the real one, it is compiled with the app.
using System;
using System.Collections.Generic;
using UnityEngine;

namespace NRKernal
{
#if STUB_NRSDK_2
    public enum LostTrackingReason { PRE_INITIALIZING = -1, NONE, INITIALIZING, EXCESSIVE_MOTION, INSUFFICIENT_FEATURES, RELOCALIZING, ENTER_VRMODE }
    public partial class NRFrame { }
    public partial class NRSessionManager { }
#else
    internal enum LostTrackingReason { NONE, INITIALIZING, EXCESSIVE_MOTION, INSUFFICIENT_FEATURES, RELOCALIZING }
    internal partial class NRFrame { }
    internal partial class NRSessionManager { }
#endif

    public enum TrackingState { Tracking, Paused, Stopped }
    public enum NRTrackableQueryFilter { All, New }
    public enum ControllerHandEnum { Right, Left }
    public enum ControllerButton { TRIGGER = 1, APP = 2, HOME = 4, GRIP = 8, TOUCHPAD_BUTTON = 16 }
    public enum ControllerAnchorEnum { GazePoseTrackerAnchor, RightPoseTrackerAnchor, LeftPoseTrackerAnchor, RightModelAnchor, LeftModelAnchor, RightLaserAnchor, LeftLaserAnchor }

    partial class NRSessionManager
    {
        public static NRSessionManager Instance { get; } = new NRSessionManager();
        public NRHMDPoseTracker NRHMDPoseTracker { get; set; }
    }

    partial class NRFrame
    {
        public static readonly List<NRTrackable> StubTrackables = new List<NRTrackable>();
        static int trackablesSeen;

        public static LostTrackingReason LostTrackingReason { get; set; }

        // The trap: a call with either filter uses up the new ones.
        public static void GetTrackables<T>(List<T> trackables, NRTrackableQueryFilter filter) where T : NRTrackable
        {
            for (int i = filter == NRTrackableQueryFilter.New ? trackablesSeen : 0; i < StubTrackables.Count; i++)
            {
                trackables.Add((T)StubTrackables[i]);
            }
            trackablesSeen = StubTrackables.Count;
        }
    }

    public class NRHMDPoseTracker : MonoBehaviour
    {
        public bool UseRelative;

#if STUB_NRSDK_2
        public delegate void OnWorldPoseResetEvent();
        public static event OnWorldPoseResetEvent OnWorldPoseReset;

        public void ResetWorldMatrix(bool resetPitch = false) => OnWorldPoseReset?.Invoke();
#endif
    }

    public abstract class NRTrackable
    {
        public int StubIndex;
        public Pose StubPose;
        public TrackingState StubState;

        public int GetDataBaseIndex() => StubIndex;
        public TrackingState GetTrackingState() => StubState;
#if STUB_NRSDK_2
        public Pose GetCenterPose() => ConversionUtility.ApiWorldToUnityWorld(StubPose);
#else
        public Pose GetCenterPose() => StubPose;
#endif
    }

    public class ConversionUtility
    {
#if STUB_NRSDK_2
        public static Pose ApiWorldToUnityWorld(Pose pose)
        {
            NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
            Transform rig = tracker.UseRelative ? tracker.transform.parent : null;
            return rig == null ? pose : new Pose(rig.TransformPoint(pose.position), rig.rotation * pose.rotation);
        }
#endif
    }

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
            return hand == ControllerHandEnum.Right && AnchorsHelper.StubRightModel != null;
        }

#if STUB_NRSDK_2
        public static HandsManager Hands { get; } = new HandsManager();
#endif
    }

#if STUB_NRSDK_2
    public enum HandEnum { None = -1, RightHand, LeftHand }

    public enum HandJointID
    {
        Invalid = -1, Wrist, Palm, ThumbMetacarpal, ThumbProximal, ThumbDistal, ThumbTip,
        IndexProximal, IndexMiddle, IndexDistal, IndexTip, MiddleProximal, MiddleMiddle, MiddleDistal, MiddleTip,
        RingProximal, RingMiddle, RingDistal, RingTip, PinkyMetacarpal, PinkyProximal, PinkyMiddle, PinkyDistal, PinkyTip,
    }

    public class HandState
    {
        public bool isTracked, isPinching;

        public Pose GetJointPose(HandJointID joint) => new Pose(new Vector3(0.01f * (int)joint, 1, 0), Quaternion.identity);
    }

    public class HandsManager
    {
        readonly HandState[] states = { new HandState(), new HandState() };

        public bool IsRunning => true;
        public HandState GetHandState(HandEnum hand) => states[(int)hand];
    }
#endif
}
