namespace NrealObserver.Core
{
    using System;

    /// <summary>A position and a quaternion, in Unity's axes.</summary>
    internal struct RigidPose
    {
        public static readonly RigidPose Identity = new RigidPose(0, 0, 0, 0, 0, 0, 1);

        public readonly float X, Y, Z, Qx, Qy, Qz, Qw;

        public RigidPose(float x, float y, float z, float qx, float qy, float qz, float qw)
        {
            X = x;
            Y = y;
            Z = z;
            Qx = qx;
            Qy = qy;
            Qz = qz;
            Qw = qw;
        }

        public RigidPose(ref ByteReader reader)
            : this(
                reader.Float(), reader.Float(), reader.Float(),
                reader.Float(), reader.Float(), reader.Float(), reader.Float())
        {
        }

        public double QuaternionLength => Math.Sqrt(Dot(this));

        public bool IsValid => IsFinite((double)X + Y + Z + QuaternionLength) && QuaternionLength > 1e-6;

        public static bool IsFinite(double value) => !double.IsNaN(value) && !double.IsInfinity(value);

        public bool IsWithin(RigidPose other, double metres, double degrees)
        {
            double x = X - other.X, y = Y - other.Y, z = Z - other.Z;
            double cosine = Math.Abs(Dot(other)) / Math.Sqrt(Dot(this) * other.Dot(other));
            return x * x + y * y + z * z <= metres * metres && cosine >= Math.Cos(degrees * Math.PI / 360);
        }

        public void Write(ByteWriter writer)
        {
            writer.Float(X);
            writer.Float(Y);
            writer.Float(Z);
            writer.Float(Qx);
            writer.Float(Qy);
            writer.Float(Qz);
            writer.Float(Qw);
        }

        double Dot(RigidPose other)
        {
            return (double)Qx * other.Qx + (double)Qy * other.Qy + (double)Qz * other.Qz + (double)Qw * other.Qw;
        }
    }
}
