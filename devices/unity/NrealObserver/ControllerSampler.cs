namespace NrealObserver
{
    using NrealObserver.Core;
    using NRKernal;
    using UnityEngine;

    /// <summary>One controller, from the moment it is first available.</summary>
    internal sealed class ControllerSampler
    {
        readonly BatchEncoder entities;
        readonly ControllerHandEnum hand;
        Entity entity;

        public ControllerSampler(BatchEncoder entities, ControllerHandEnum hand)
        {
            this.entities = entities;
            this.hand = hand;
        }

        public void Sample(long now)
        {
            entity?.Lose(); // unless the SDK says otherwise
            if (!NRInput.CheckControllerAvailable(hand)) return;
            bool isRight = hand == ControllerHandEnum.Right;
            Transform anchor = NRInput.AnchorsHelper.GetAnchor(
                isRight ? ControllerAnchorEnum.RightModelAnchor : ControllerAnchorEnum.LeftModelAnchor);
            // With hands as the input, the SDK calls a pointing hand an available controller, but deactivates its anchor.
            if (anchor == null || !anchor.gameObject.activeInHierarchy) return;

            SampleFlags flags = SampleFlags.Visible
                | IfPressed(ControllerButton.TRIGGER, SampleFlags.Trigger)
                | IfPressed(ControllerButton.APP, SampleFlags.App)
                | IfPressed(ControllerButton.HOME, SampleFlags.Home)
                | IfPressed(ControllerButton.GRIP, SampleFlags.Grip)
                | IfPressed(ControllerButton.TOUCHPAD_BUTTON, SampleFlags.Touchpad);
            entity = entity ?? entities.AddObject(isRight ? "controller.right" : "controller.left");
            entity?.Set(Conversions.WorldPose(anchor), flags);
        }

        SampleFlags IfPressed(ControllerButton button, SampleFlags flag)
        {
            return NRInput.GetButton(hand, button) ? flag : SampleFlags.None;
        }
    }
}
