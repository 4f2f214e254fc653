namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Begins an epoch whenever the world's origin moves against the room.</summary>
    internal sealed class OriginWatcher : IDisposable
    {
        // No neck manages these, so only a jump of the origin can. A smaller jump has to be reported.
        const double LeapMetres = 0.25, LeapDegrees = 20, MetresPerSecond = 5, DegreesPerSecond = 1000;
        const double LongestComparableSeconds = 0.1;
        const double RigMetres = 0.001, RigDegrees = 0.05;
        const long RigSettlingTime = Clock.Second / 2;
        const string MovingRigNote = "While the camera rig's parent moves, the headset cannot be aligned.";

        readonly Client client;
        volatile bool isJumpReported; // NRSDK may report one from another thread
        RigidPose? lastRig, lastHead;
        long lastHeadTime, rigSettles;
        bool isEpochOwed;
        string note;

        public OriginWatcher(Client client)
        {
            this.client = client;
#if NREAL_OBSERVER_NRSDK_1_10
            NRKernal.NRHMDPoseTracker.OnWorldPoseReset += ReportJump;
#endif
        }

        /// <summary>No sighting holds while this is true.</summary>
        public bool IsRigMoving { get; private set; }

        public void Dispose()
        {
#if NREAL_OBSERVER_NRSDK_1_10
            NRKernal.NRHMDPoseTracker.OnWorldPoseReset -= ReportJump;
#endif
        }

        public void ReportJump() => isJumpReported = true;

        public void Check(long now)
        {
            bool hasRigMoved = HasRigMoved(), hasHeadLeapt = HasHeadLeapt(now);
            bool wasRigMoving = IsRigMoving;
            if (hasRigMoved) rigSettles = now + RigSettlingTime;
            IsRigMoving = now < rigSettles;
            if (hasRigMoved && wasRigMoving) client.Notes.Replace(ref note, MovingRigNote);
            if (isJumpReported || hasRigMoved || hasHeadLeapt)
            {
                isJumpReported = false;
                isEpochOwed = true;
            }
            // Each epoch costs a key batch, so a glide gets one as it begins and one when it has settled.
            if (!isEpochOwed || (wasRigMoving && IsRigMoving)) return;
            isEpochOwed = false;
            client.BeginEpoch();
        }

        bool HasRigMoved()
        {
            if (Glasses.Head == null) return false;
            Transform rig = Glasses.Rig;
            RigidPose pose = rig == null ? RigidPose.Identity : Conversions.WorldPose(rig);
            bool hasMoved = lastRig.HasValue && pose.IsValid && !pose.IsWithin(lastRig.Value, RigMetres, RigDegrees);
            if (hasMoved || !lastRig.HasValue) lastRig = pose; // so that a slow creep adds up
            return hasMoved;
        }

        bool HasHeadLeapt(long now)
        {
            RigidPose? before = lastHead;
            double seconds = (double)(now - lastHeadTime) / Clock.Second;
            lastHead = null;
            Transform head = Glasses.Head;
            if (head == null || !Glasses.IsTracking) return false;
            RigidPose pose = Conversions.WorldPose(head);
            if (!pose.IsValid) return false;
            lastHead = pose;
            lastHeadTime = now;
            if (!before.HasValue || seconds > LongestComparableSeconds) return false;
            return !pose.IsWithin(
                before.Value, LeapMetres + MetresPerSecond * seconds, LeapDegrees + DegreesPerSecond * seconds);
        }
    }
}
