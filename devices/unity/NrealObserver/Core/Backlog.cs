namespace NrealObserver.Core
{
    using System;

    /// <summary>
    /// The batches that the service has not acknowledged, in a ring that is allocated once.
    /// They are numbered from 1 in the order of adding, as the encoder numbers them. Any thread may call it.
    /// </summary>
    internal sealed class Backlog
    {
        // Every drop costs a key batch, so a full ring sheds this fraction of itself at once.
        const int SheddingDivisor = 16;

        readonly object gate = new object();
        readonly byte[] ring;
        readonly long[] starts; // where each batch begins in the endless stream of bytes that the ring wraps
        long oldest = 1, next = 1, unsent = 1, dropped;

        /// <summary>The defaults hold a minute of 90 moving objects at 60 Hz.</summary>
        public Backlog(int maxBatches = 4096, int maxBytes = 8 << 20)
        {
            starts = new long[maxBatches + 1];
            ring = new byte[maxBytes];
        }

        public long Dropped
        {
            get { lock (gate) return dropped; }
        }

        /// <returns>Whether older batches were dropped to make room.</returns>
        public bool Add(ByteWriter batch)
        {
            lock (gate)
            {
                long droppedBefore = dropped;
                while (next - oldest == starts.Length - 1 || Start(next) - Start(oldest) + batch.Length > ring.Length)
                {
                    long count = (next - oldest) / SheddingDivisor + 1;
                    oldest += count;
                    dropped += count;
                }
                int at = (int)(Start(next) % ring.Length), untilWrap = Math.Min(batch.Length, ring.Length - at);
                Buffer.BlockCopy(batch.Bytes, 0, ring, at, untilWrap);
                Buffer.BlockCopy(batch.Bytes, untilWrap, ring, 0, batch.Length - untilWrap);
                starts[(next + 1) % starts.Length] = Start(next) + batch.Length;
                next++;
                return dropped != droppedBefore;
            }
        }

        public void Acknowledge(long sequence)
        {
            lock (gate) oldest = Math.Max(oldest, Math.Min(sequence + 1, next));
        }

        /// <summary>Counts every batch as unsent again, for a new connection.</summary>
        public void Rewind()
        {
            lock (gate) unsent = oldest;
        }

        /// <summary>Appends the oldest unsent batch, if there is one.</summary>
        public bool WriteNext(ByteWriter writer)
        {
            lock (gate)
            {
                unsent = Math.Max(unsent, oldest);
                if (unsent == next) return false;
                int length = (int)(Start(unsent + 1) - Start(unsent));
                int at = (int)(Start(unsent) % ring.Length), untilWrap = Math.Min(length, ring.Length - at);
                writer.Raw(ring, at, untilWrap);
                writer.Raw(ring, 0, length - untilWrap);
                unsent++;
                return true;
            }
        }

        long Start(long sequence) => starts[sequence % starts.Length];
    }
}
