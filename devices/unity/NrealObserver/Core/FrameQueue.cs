namespace NrealObserver.Core
{
    /// <summary>
    /// Passes one connection's frames from one thread to another, by swapping two buffers.
    /// When it is full, new frames are dropped and counted.
    /// </summary>
    internal sealed class FrameQueue
    {
        const int Capacity = 256 << 10;

        readonly object gate = new object();
        ByteWriter filling = new ByteWriter(Capacity), taken = new ByteWriter(Capacity);
        int currentConnection;
        long dropped;

        public long Dropped
        {
            get { lock (gate) return dropped; }
        }

        /// <summary>Forgets what waits, as ids from one connection mean nothing on the next.</summary>
        public void Open(int connection)
        {
            lock (gate)
            {
                currentConnection = connection;
                filling.Clear();
            }
        }

        public bool Put(int connection, byte[] frame, int offset, int count)
        {
            lock (gate)
            {
                bool fits = connection == currentConnection && filling.Length + count <= Capacity;
                if (fits) filling.Raw(frame, offset, count);
                else dropped++;
                return fits;
            }
        }

        /// <returns>All that waits, valid until the next call.</returns>
        public ByteWriter Take(out int connection)
        {
            lock (gate)
            {
                ByteWriter full = filling;
                filling = taken;
                filling.Clear();
                connection = currentConnection;
                return taken = full;
            }
        }
    }
}
