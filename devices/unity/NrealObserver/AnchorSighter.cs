namespace NrealObserver
{
    using NrealObserver.Core;
    using NRKernal;
    using UnityEngine;

    /// <summary>Reports where the glasses see the anchor picture, at up to 5 Hz.</summary>
    internal sealed class AnchorSighter
    {
        const long Period = Clock.Second / 5;
        const long SettlingTime = Clock.Second / 2; // for the SDK to carry a jump of the origin over to its images

        readonly Observer observer;
        readonly Client client;
        readonly OriginWatcher origin;
        long due;
        int epoch;
        RigidPose? lastReported;
        bool isLastFromEarlierEpoch;

        public AnchorSighter(Observer observer, Client client, OriginWatcher origin)
        {
            this.observer = observer;
            this.client = client;
            this.origin = origin;
        }

        public void Look(long now)
        {
            if (epoch != client.Entities.Epoch)
            {
                epoch = client.Entities.Epoch;
                isLastFromEarlierEpoch = true;
                due = now + SettlingTime;
            }
            if (now < due) return;
            due = now + Period;
            client.ReportSightingProblem(SightingProblems.Of(observer));
            if (Glasses.Head == null || !Glasses.IsTracking || origin.IsRigMoving) return;

            // Finding it costs the app native calls, so it is not done while nobody is watching.
            if (observer.FindAnchorPicture && !client.IsConnected) return;
            if (observer.FindAnchorPicture)
            {
                observer.AnchorPicture = PictureFinder.Find(observer.AnchorPictureIndex) ?? observer.AnchorPicture;
            }
            NRTrackableImage picture = observer.AnchorPicture;
            if (picture == null || picture.GetTrackingState() != TrackingState.Tracking) return;
            Pose seen = picture.GetCenterPose();
            bool isPlaceholder = Conversions.ToPose(seen.position, seen.rotation).IsWithin(RigidPose.Identity, 0, 0);
            if (!isPlaceholder) Report(now, InWorld(seen));
        }

        void Report(long now, RigidPose pose)
        {
            // The very same pose again is the SDK's memory, not a measurement, and after a jump it is wrong.
            bool isRemembered = lastReported.HasValue && pose.IsWithin(lastReported.Value, 0, 1e-4);
            if (isRemembered && (isLastFromEarlierEpoch || !client.IsSightingWanted)) return;
            lastReported = pose;
            isLastFromEarlierEpoch = false;
            Vector3 up = Glasses.Up;
            client.ReportSighting(new Sighting { Time = now, Pose = pose, UpX = up.x, UpY = up.y, UpZ = up.z });
        }

        static RigidPose InWorld(Pose seen)
        {
            Transform rig = SdkTraits.ArePicturesInWorld ? null : Glasses.Rig;
            if (rig == null) return Conversions.ToPose(seen.position, seen.rotation);
            return Conversions.ToPose(rig.TransformPoint(seen.position), rig.rotation * seen.rotation);
        }
    }
}
