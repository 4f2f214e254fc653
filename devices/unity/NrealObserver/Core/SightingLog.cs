namespace NrealObserver.Core
{
    using System;

    /// <summary>This epoch's recent sightings, kept so that a restarted service aligns at once.</summary>
    internal sealed class SightingLog
    {
        struct Sighting
        {
            public long Time;
            public int Epoch;
            public RigidPose Pose;
        }

        readonly Sighting[] ring = new Sighting[32];
        long oldest, next, unsent;

        public void Add(long time, int epoch, RigidPose pose)
        {
            if (!pose.IsValid) return;
            lock (ring)
            {
                ring[next++ % ring.Length] = new Sighting { Time = time, Epoch = epoch, Pose = pose };
                oldest = Math.Max(oldest, next - ring.Length);
            }
        }

        public void Clear()
        {
            lock (ring) oldest = next;
        }

        /// <summary>Counts them all as unsent again, for a new connection.</summary>
        public void Rewind()
        {
            lock (ring) unsent = oldest;
        }

        public void WriteUnsent(ByteWriter writer)
        {
            lock (ring)
            {
                for (unsent = Math.Max(unsent, oldest); unsent < next; unsent++)
                {
                    Write(writer, ring[unsent % ring.Length]);
                }
            }
        }

        static void Write(ByteWriter writer, Sighting sighting)
        {
            int frame = writer.BeginFrame(MessageId.Sighting);
            writer.U64(sighting.Time);
            writer.U16(sighting.Epoch);
            writer.Float(sighting.Pose.X);
            writer.Float(sighting.Pose.Y);
            writer.Float(sighting.Pose.Z);
            writer.Float(sighting.Pose.Qx);
            writer.Float(sighting.Pose.Qy);
            writer.Float(sighting.Pose.Qz);
            writer.Float(sighting.Pose.Qw);
            writer.EndFrame(frame);
        }
    }
}
