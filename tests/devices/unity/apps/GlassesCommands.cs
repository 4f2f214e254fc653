using System.Collections.Generic;
using NRKernal;
using UnityEngine;

static partial class Commands
{
    static readonly NRTrackableImage anchorPicture = new NRTrackableImage();

    public static void BeginSession()
    {
        Spawn("Rig");
        Spawn("Wearer", Named["Rig"]);
        var tracker = NRSessionManager.Instance.NRHMDPoseTracker = Named["Wearer"].AddComponent<NRHMDPoseTracker>();
        NRSessionManager.Instance.NRSessionBehaviour = Named["Wearer"].AddComponent<NRSessionBehaviour>();
        tracker.leftCamera = new GameObject("LeftCamera").AddComponent<Camera>();
        tracker.centerCamera = new GameObject("CenterCamera").AddComponent<Camera>();
        tracker.rightCamera = new GameObject("RightCamera").AddComponent<Camera>();
        tracker.centerCamera.enabled = false;
    }

    public static void UseRig() => NRSessionManager.Instance.NRHMDPoseTracker.UseRelative = true;
    public static void LoseTracking() => NRFrame.LostTrackingReason = LostTrackingReason.EXCESSIVE_MOTION;
    public static void Hold(GameObject controller) => NRInput.AnchorsHelper.StubRightModel = controller.transform;
    public static void Press(int buttons) => NRInput.StubPressed = (ControllerButton)buttons;
    public static void BreakController() => NRInput.StubIsBroken = true;
    public static void Pause(bool isPaused) => StubPlayer.Send("OnApplicationPause", isPaused);

    public static void GlideRig(int frames)
    {
        Transform rig = Named["Rig"].transform;
        Program.EachFrame += () => rig.localPosition += new Vector3(frames-- > 0 ? 0.01f : 0, 0, 0);
    }

    public static void SeePicture(Vector3 position, Quaternion rotation)
    {
        anchorPicture.StubPose = new Pose(position, rotation);
        if (NRFrame.StubTrackables.Count > 0) return;
        NRFrame.StubTrackables.Add(anchorPicture);
        NRFrame.StubTrackables.Add(new NRTrackableImage { StubIndex = 1, StubPose = new Pose(Vector3.one, rotation) });
    }

    public static void SeePlane() => NRFrame.StubTrackables.Add(new NRTrackablePlane());

    public static int CountNewTrackables()
    {
        var trackables = new List<NRTrackable>();
        NRFrame.GetTrackables(trackables, NRTrackableQueryFilter.New);
        return trackables.Count;
    }

    static NRSessionConfig Config => NRSessionManager.Instance.NRSessionBehaviour.SessionConfig;

    public static void SetImageTracking(int mode) => Config.ImageTrackingMode = (TrackableImageFindingMode)mode;
    public static void RemoveDatabase() => Config.TrackingImageDatabase = null;
    public static void SetTrackingMode(int mode) => NRSessionManager.Instance.NRHMDPoseTracker.StubTrackingMode = mode;

#if STUB_NRSDK_1_9 || STUB_NRSDK_1_3
    public static void PutOn() => NRDevice.StubRaise(NRDevice.GlassesEventType.PutOn);
    public static void PutOff() => NRDevice.StubRaise(NRDevice.GlassesEventType.PutOff);
#endif

#if STUB_NRSDK_2
    public static void ResetWorld(bool resetPitch = false) => NRSessionManager.Instance.NRHMDPoseTracker.ResetWorldMatrix(resetPitch);
#endif

#if STUB_NRSDK_1_9
    public static void PoseAhead(int milliseconds) => NRTrackingSubsystem.StubLeadNs = 1000000L * milliseconds;
    public static void PointRight() => NRInput.Hands.GetHandState(HandEnum.RightHand).pointerPoseValid = true;

    public static void PinchLeft(bool isTracked)
    {
        NRInput.Hands.StubStart();
        HandState hand = NRInput.Hands.GetHandState(HandEnum.LeftHand);
        hand.isTracked = hand.isPinching = isTracked;
    }
#endif
}
