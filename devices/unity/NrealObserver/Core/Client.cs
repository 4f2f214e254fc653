namespace NrealObserver.Core
{
    using System;

    /// <summary>The core's face toward the main thread, for one run of the app. It never blocks.</summary>
    internal sealed class Client
    {
        readonly Mailroom mailroom = new Mailroom();
        readonly ByteWriter batch = new ByteWriter(16 << 10);
        readonly Action<Exception> report;
        Link link;
        int streamsKeyed;

        /// <param name="report">Is given what the app's handlers throw, and frames that make no sense.</param>
        public Client(Identity identity, Action<Exception> report)
        {
            Identity = identity;
            this.report = report;
            Sharing = new Sharing(identity.SharingGuid, mailroom, report);
            Takes = new TakeControl(mailroom);
        }

        /// <summary>The dashboard called a method on the entity with this id, or on the app if that is 0.</summary>
        public event Action<int, string> Called;

        public Identity Identity { get; }
        public Sharing Sharing { get; }
        public TakeControl Takes { get; }
        public BatchEncoder Entities { get; } = new BatchEncoder();
        public AssetStore Assets => mailroom.Assets;
        public NoteBoard Notes => mailroom.Notes;
        public ViewLink View => mailroom.View;
        public bool IsConnected => mailroom.IsConnected;
        public bool IsSightingWanted => mailroom.IsSightingWanted;
        public string Problem => mailroom.Problem;
        public long DroppedBatches => mailroom.Batches.Dropped;
        public long DroppedMessages =>
            mailroom.Incoming.Dropped + mailroom.Outgoing.Dropped + (View.Connection?.Dropped ?? 0);

        public void Connect(ServiceFinder finder) => link = link ?? new Link(finder, Identity, mailroom);

        /// <summary>Sends what is left, then Goodbye. The wait is for a process that is about to end.</summary>
        public void Close(int waitMs)
        {
            mailroom.IsClosing = true;
            mailroom.SomethingToSend.Set();
            if (mailroom.IsConnected) link.WaitForEnd(waitMs);
        }

        public void BeginEpoch()
        {
            Entities.BeginEpoch();
            mailroom.Sightings.Clear();
        }

        public void ReportSighting(Sighting sighting)
        {
            sighting.Epoch = Entities.Epoch;
            mailroom.Sightings.Add(sighting);
        }

        public void ReportSightingProblem(string problem) => mailroom.Sightings.SetProblem(problem);

        /// <summary>Sends the entities as they are now set.</summary>
        public void SendFrame(long now)
        {
            int streamsBegun = mailroom.StreamsBegun;
            if (streamsBegun != streamsKeyed) Entities.RequestKeyBatch();
            streamsKeyed = streamsBegun;

            if (!Entities.Encode(now, batch)) return;
            bool droppedSome = mailroom.Batches.Add(batch);
            if (droppedSome) Entities.RequestKeyBatch();
            mailroom.SomethingToSend.Set();
        }

        /// <summary>Raises the events for all that has arrived.</summary>
        public void DeliverReceived()
        {
            int connection;
            ByteWriter frames = mailroom.Incoming.Take(out connection);
            Sharing.UseConnection(connection);
            Takes.UseConnection(connection);
            var stream = new ByteReader(frames.Bytes, 0, frames.Length);
            MessageId id;
            ByteReader body;
            while (Framing.TryRead(ref stream, out id, out body))
            {
                try
                {
                    if (id == MessageId.Call) Called?.Invoke(body.U24(), body.Str8());
                    else if (id == MessageId.TakeState) Takes.OnState(body);
                    else Sharing.Handle(id, body);
                }
                catch (Exception error)
                {
                    report(error);
                }
            }
        }
    }
}
