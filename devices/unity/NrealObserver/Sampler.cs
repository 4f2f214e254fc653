namespace NrealObserver
{
    using System;
    using NrealObserver.Core;

    /// <summary>Reads Unity and NRSDK at up to 60 Hz. A source that throws stops nothing else.</summary>
    internal sealed class Sampler : IDisposable
    {
        const long LongestFirstCapture = 2 * Clock.Second;

        readonly Client client;
        readonly RateCap rate = new RateCap(60);
        readonly Action<long>[] sources;
        readonly string sdkNote;
        long sendingBegins = long.MaxValue;

        public Sampler(Observer observer, Client client)
        {
            this.client = client;
            client.Notes.Replace(ref sdkNote, SdkTraits.Problem);
            Origin = new OriginWatcher(client);
            Objects = new ObjectsSampler(client);
            sources = new Action<long>[]
            {
                Origin.Check, // first, so that all the rest belongs to the right epoch
                new HeadSampler(client.Entities).Sample,
                new ControllerSampler(client.Entities, NRKernal.ControllerHandEnum.Right).Sample,
                new ControllerSampler(client.Entities, NRKernal.ControllerHandEnum.Left).Sample,
#if NREAL_OBSERVER_NRSDK_1_10
                new HandSampler(client.Entities, NRKernal.HandEnum.RightHand).Sample,
                new HandSampler(client.Entities, NRKernal.HandEnum.LeftHand).Sample,
#endif
                new AnchorSighter(observer, client, Origin).Look,
                Objects.Sample,
                Send,
            };
        }

        public OriginWatcher Origin { get; }
        public ObjectsSampler Objects { get; }

        public void OnFrame(long now)
        {
            if (!rate.Admit(now)) return;
            foreach (Action<long> source in sources)
            {
                try
                {
                    source(now);
                }
                catch (Exception error)
                {
                    Faults.Report(error);
                }
            }
        }

        public void Dispose() => Origin.Dispose();

        // The first batch waits for the scene's meshes, so that a recording that it starts has them from the start.
        void Send(long now)
        {
            sendingBegins = Math.Min(sendingBegins, Objects.IsAwaitingAny ? now + LongestFirstCapture : now);
            if (now >= sendingBegins) client.SendFrame(now);
        }
    }
}
