namespace NrealObserver.Core
{
    using System;

    /// <summary>Asks the service to start and stop takes, and holds its answer. For the main thread.</summary>
    internal sealed class TakeControl
    {
        const float MaxSeconds = 86400;

        readonly Mailroom mailroom;
        readonly ByteWriter writer = new ByteWriter(512);
        int connection;
        bool mayAsk, isRunning;

        public TakeControl(Mailroom mailroom)
        {
            this.mailroom = mailroom;
        }

        /// <summary>An older service never says that the app may ask, and so is never sent a request.</summary>
        public bool MayAsk => mayAsk && mailroom.IsConnected;

        public bool IsRunning => isRunning && mailroom.IsConnected;

        public bool Start(string name, float seconds)
        {
            if (seconds >= 0 && seconds <= MaxSeconds) return Ask(true, name ?? "", seconds); // NaN fails both
            throw new ArgumentOutOfRangeException(
                nameof(seconds), seconds, $"A take's length should be from 0, for no limit, to {MaxSeconds} seconds.");
        }

        public bool Stop() => Ask(false, "", 0);

        public void UseConnection(int newest)
        {
            if (newest != connection) mayAsk = isRunning = false;
            connection = newest;
        }

        public void OnState(ByteReader body)
        {
            mayAsk = body.U8() == 1;
            isRunning = body.U8() == 1;
        }

        // A request is not kept for the next connection, by when another visitor may wear the glasses.
        bool Ask(bool isStart, string name, float seconds)
        {
            if (!MayAsk) return false;
            writer.Clear();
            int frame = writer.BeginFrame(MessageId.Record);
            writer.U8(isStart ? 1 : 0);
            writer.Float(seconds);
            writer.Str8(name);
            writer.EndFrame(frame);
            bool isQueued = mailroom.Outgoing.Put(connection, writer.Bytes, 0, writer.Length);
            mailroom.SomethingToSend.Set();
            return isQueued;
        }
    }
}
