namespace NrealObserver.Core
{
    using System;

    /// <summary>This epoch's recent sightings, kept so that a restarted service aligns at once.</summary>
    internal sealed class SightingLog
    {
        readonly Sighting[] ring = new Sighting[32];
        long oldest, next, unsent;
        string problem;
        bool isProblemUnsent, hasHadProblem;

        public void Add(Sighting sighting)
        {
            if (!sighting.Pose.IsValid) return;
            lock (ring)
            {
                ring[next++ % ring.Length] = sighting;
                oldest = Math.Max(oldest, next - ring.Length);
            }
        }

        /// <param name="newest">Why there can be no sighting, or null.</param>
        public void SetProblem(string newest)
        {
            lock (ring)
            {
                if (newest != problem) isProblemUnsent = hasHadProblem = true;
                problem = newest;
            }
        }

        public void Clear()
        {
            lock (ring) oldest = next;
        }

        /// <summary>Counts them all as unsent again, for a new connection.</summary>
        public void Rewind()
        {
            lock (ring)
            {
                unsent = oldest;
                isProblemUnsent = hasHadProblem;
            }
        }

        public void WriteUnsent(ByteWriter writer)
        {
            lock (ring)
            {
                for (unsent = Math.Max(unsent, oldest); unsent < next; unsent++) ring[unsent % ring.Length].Write(writer);
                if (!isProblemUnsent) return;
                isProblemUnsent = false;
                int frame = writer.BeginFrame(MessageId.SightingProblem);
                writer.Utf8(problem ?? "");
                writer.EndFrame(frame);
            }
        }
    }
}
