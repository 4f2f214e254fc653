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
        readonly DisplayClock clock = new DisplayClock();
        readonly LayerMasks masks;
        readonly Action<long>[] eachFrame, sources;
        readonly string sdkNote;
        long sendingBegins = long.MaxValue;

        public Sampler(Observer observer, Client client)
        {
            this.client = client;
            client.Notes.Replace(ref sdkNote, SdkTraits.Problem);
            Origin = new OriginWatcher(client);
            masks = new LayerMasks(observer);
            Objects = new ObjectsSampler(client, masks);
            View = new AppView(observer, client, masks);
            eachFrame = new Action<long>[] { masks.Update, View.Update };
            sources = new Action<long>[]
            {
                Origin.Check, // first, so that all the rest belongs to the right epoch
                new HeadSampler(client.Entities, Wear).Sample,
                new ControllerSampler(client.Entities, NRKernal.ControllerHandEnum.Right).Sample,
                new ControllerSampler(client.Entities, NRKernal.ControllerHandEnum.Left).Sample,
#if NREAL_OBSERVER_HANDS
                new HandSampler(client.Entities, NRKernal.HandEnum.RightHand).Sample,
                new HandSampler(client.Entities, NRKernal.HandEnum.LeftHand).Sample,
#endif
                new AnchorSighter(observer, client, Origin).Look,
                Objects.Sample,
                Send,
                View.Draw, // last, so that the poses do not wait for it
            };
        }

        public OriginWatcher Origin { get; }
        public WearSensor Wear { get; } = new WearSensor();
        public ObjectsSampler Objects { get; }
        public AppView View { get; }

        public void OnFrame(long now)
        {
            Run(eachFrame, now);
            if (rate.Admit(now)) Run(sources, clock.Read());
        }

        public void Dispose()
        {
            Origin.Dispose();
            Wear.Dispose();
            View.Dispose();
            masks.RestoreCameras();
        }

        static void Run(Action<long>[] steps, long now)
        {
            foreach (Action<long> step in steps)
            {
                try
                {
                    step(now);
                }
                catch (Exception error)
                {
                    Faults.Report(error);
                }
            }
        }

        // The first batch waits for the scene's meshes, so that a recording that it starts has them from the start.
        void Send(long now)
        {
            sendingBegins = Math.Min(sendingBegins, Objects.IsAwaitingAny ? now + LongestFirstCapture : now);
            if (now >= sendingBegins) client.SendFrame(now);
        }
    }
}
