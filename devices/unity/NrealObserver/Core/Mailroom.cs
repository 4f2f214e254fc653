namespace NrealObserver.Core
{
    using System.Threading;

    /// <summary>All that the main thread and the link's threads share. No lock in it is held during I/O.</summary>
    internal sealed class Mailroom
    {
        public readonly Backlog Batches = new Backlog();
        public readonly SightingLog Sightings = new SightingLog();
        public readonly NoteBoard Notes = new NoteBoard();
        public readonly AssetStore Assets = new AssetStore();
        public readonly ViewLink View = new ViewLink();
        public readonly FrameQueue Incoming = new FrameQueue(), Outgoing = new FrameQueue();
        public readonly AutoResetEvent SomethingToSend = new AutoResetEvent(false);

        public volatile bool IsConnected, IsSightingWanted, IsClosing;

        /// <summary>How many connections have reached their first Pong. Each is owed a key batch.</summary>
        public volatile int StreamsBegun;

        /// <summary>Why the last attempt or connection failed, or null while connected.</summary>
        public volatile string Problem;
    }
}
