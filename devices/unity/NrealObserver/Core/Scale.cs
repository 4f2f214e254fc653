namespace NrealObserver.Core
{
    using System;

    internal struct Scale
    {
        public static readonly Scale One = new Scale(1, 1, 1);

        public readonly float X, Y, Z;

        public Scale(float x, float y, float z)
        {
            X = x;
            Y = y;
            Z = z;
        }

        public bool IsValid => RigidPose.IsFinite((double)X + Y + Z);

        /// <summary>The last digits of Unity's world scale flicker as an object turns.</summary>
        public bool IsAlmost(Scale other) => IsAlmost(X, other.X) && IsAlmost(Y, other.Y) && IsAlmost(Z, other.Z);

        static bool IsAlmost(float a, float b) => Math.Abs(a - b) <= 1e-5 * Math.Abs(b);
    }
}
