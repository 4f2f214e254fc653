namespace NrealObserver.Core
{
    using System;

    /// <summary>A pinhole field of view, as the tangents of the angles from the optical axis to the four edges.</summary>
    internal struct Frustum
    {
        const float MinSpan = 0.01f, MaxTangent = 10;

        public readonly float Left, Right, Top, Bottom;

        public Frustum(ref ByteReader reader)
        {
            Left = reader.Float();
            Right = reader.Float();
            Top = reader.Float();
            Bottom = reader.Float();
        }

        public float Width => Left + Right;
        public float Height => Top + Bottom;

        public bool IsValid => Width >= MinSpan && Height >= MinSpan
            && Math.Max(Math.Max(Left, Right), Math.Max(Top, Bottom)) <= MaxTangent;

        public void Write(ByteWriter writer)
        {
            writer.Float(Left);
            writer.Float(Right);
            writer.Float(Top);
            writer.Float(Bottom);
        }
    }
}
