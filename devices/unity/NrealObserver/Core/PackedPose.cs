namespace NrealObserver.Core
{
    using System;

    /// <summary>A valid pose in 15 bytes: tenths of a millimetre, and the quaternion's three smallest parts.</summary>
    internal struct PackedPose
    {
        const int MaxSteps = (1 << 23) - 1;

        readonly int x, y, z;
        readonly long rotation;

        public PackedPose(RigidPose pose)
        {
            x = Steps(pose.X);
            y = Steps(pose.Y);
            z = Steps(pose.Z);
            rotation = SmallestThree(pose);
        }

        public bool SameAs(PackedPose other)
        {
            return x == other.x && y == other.y && z == other.z && rotation == other.rotation;
        }

        public void Write(ByteWriter writer)
        {
            writer.U24(x);
            writer.U24(y);
            writer.U24(z);
            writer.U48(rotation);
        }

        static int Steps(double metres)
        {
            return (int)Math.Max(-MaxSteps, Math.Min(MaxSteps, Math.Floor(metres * 10000 + 0.5)));
        }

        static long SmallestThree(RigidPose pose)
        {
            int largest = 0;
            for (int i = 1; i < 4; i++)
            {
                if (Math.Abs(Component(pose, i)) > Math.Abs(Component(pose, largest))) largest = i;
            }
            double divisor = pose.QuaternionLength * Math.Sign(Component(pose, largest));
            long bits = largest;
            for (int i = 0, shift = 2; i < 4; i++)
            {
                if (i == largest) continue;
                bits |= (long)Math.Floor((Component(pose, i) / divisor * Math.Sqrt(2) + 1) * 16383 + 0.5) << shift;
                shift += 15;
            }
            return bits;
        }

        static double Component(RigidPose pose, int index)
        {
            return index == 0 ? pose.Qx : index == 1 ? pose.Qy : index == 2 ? pose.Qz : pose.Qw;
        }
    }
}
