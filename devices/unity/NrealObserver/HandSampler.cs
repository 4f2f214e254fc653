#if NREAL_OBSERVER_HANDS
namespace NrealObserver
{
    using NrealObserver.Core;
    using NRKernal;
    using UnityEngine;

    /// <summary>One hand's joints, from the moment it is first tracked.</summary>
    internal sealed class HandSampler
    {
        const int JointCount = (int)HandJointID.PinkyTip + 1;

        readonly BatchEncoder entities;
        readonly HandEnum hand;
        readonly Entity[] joints = new Entity[JointCount];

        public HandSampler(BatchEncoder entities, HandEnum hand)
        {
            this.entities = entities;
            this.hand = hand;
        }

        public void Sample(long now)
        {
            foreach (Entity joint in joints) joint?.Lose(); // unless the SDK says otherwise
            if (!NRInput.Hands.IsRunning) return;
            HandState state = NRInput.Hands.GetHandState(hand);
            if (state == null || !state.isTracked) return;

            SampleFlags flags = state.isPinching ? SampleFlags.Visible | SampleFlags.Pinching : SampleFlags.Visible;
            for (int i = 0; i < JointCount; i++)
            {
                if (joints[i] == null && !entities.IsFull) joints[i] = entities.AddObject(KeyOf((HandJointID)i));
                Pose pose = state.GetJointPose((HandJointID)i);
                joints[i]?.Set(Conversions.ToPose(pose.position, pose.rotation), flags);
            }
        }

        string KeyOf(HandJointID joint)
        {
            return (hand == HandEnum.RightHand ? "hand.right." : "hand.left.") + joint.ToString().ToLowerInvariant();
        }
    }
}
#endif
