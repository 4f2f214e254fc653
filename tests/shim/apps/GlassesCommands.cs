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
        NRSessionManager.Instance.NRHMDPoseTracker = Named["Wearer"].AddComponent<NRHMDPoseTracker>();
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

    public static int CountNewPictures()
    {
        var pictures = new List<NRTrackableImage>();
        NRFrame.GetTrackables(pictures, NRTrackableQueryFilter.New);
        return pictures.Count;
    }

#if STUB_NRSDK_2
    public static void ResetWorld() => NRSessionManager.Instance.NRHMDPoseTracker.ResetWorldMatrix();

    public static void PinchLeft(bool isTracked)
    {
        HandState hand = NRInput.Hands.GetHandState(HandEnum.LeftHand);
        hand.isTracked = hand.isPinching = isTracked;
    }
#endif
}
