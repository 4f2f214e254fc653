namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    internal sealed class HeadSampler
    {
        public const string Key = "head";

        readonly Entity entity;
        readonly WearSensor sensor;

        public HeadSampler(BatchEncoder entities, WearSensor sensor)
        {
            this.sensor = sensor;
            entity = entities.AddObject(Key);
        }

        public void Sample(long now)
        {
            entity.Lose(); // unless the SDK says otherwise
            Transform head = Glasses.Head;
            if (head == null) return;
            SampleFlags lost = Glasses.IsTracking && Glasses.TracksPosition ? SampleFlags.None : SampleFlags.TrackingLost;
            entity.Set(Conversions.WorldPose(head), SampleFlags.Visible | lost | sensor.Flags);
        }
    }
}
