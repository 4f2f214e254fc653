namespace NrealObserver.Core
{
    using System;

    internal enum ViewKind { Open = 1, Opened, Request, Feedback, Layer, Sound, Stats }

    internal enum Transport { Paused, Encoder, Jpeg }

    [Flags]
    internal enum LayerFlags { None = 0, FromHead = 1, Linear = 2, HasDepth = 4 }

    /// <summary>The view connection's header: the body's length and a kind.</summary>
    internal static class ViewFraming
    {
        public const int HeaderSize = 5, MaxBodySize = 2 << 20;

        /// <summary>Replaces the writer's content. Call EndMessage after the body is written.</summary>
        public static void BeginMessage(this ByteWriter writer, ViewKind kind)
        {
            writer.Clear();
            writer.U32(0);
            writer.U8((int)kind);
        }

        public static void EndMessage(this ByteWriter writer) => writer.Overwrite(0, writer.Length - HeaderSize, 4);
    }

    /// <summary>The service's wish for one layer.</summary>
    internal struct ViewRequest
    {
        public readonly long Tag;
        public readonly RigidPose Pose;
        public readonly Frustum Frustum;
        public readonly int UsefulWidth;
        public readonly bool IsFromHead;

        public ViewRequest(ByteReader body)
        {
            Tag = body.U64();
            Pose = new RigidPose(ref body);
            Frustum = new Frustum(ref body);
            UsefulWidth = body.U16();
            IsFromHead = (body.U8() & (int)LayerFlags.FromHead) != 0;
        }

        public bool IsValid => Frustum.IsValid && (IsFromHead || Pose.IsValid);
    }

    /// <summary>When and from where one layer was drawn.</summary>
    internal struct LayerHeader
    {
        public uint Number;
        public long Tag, Time;
        public RigidPose Pose;
        public Frustum Frustum;
        public LayerFlags Flags;

        /// <param name="jpeg">Null for a picture that goes through the hardware encoder.</param>
        public void Write(ByteWriter writer, byte[] jpeg)
        {
            writer.BeginMessage(ViewKind.Layer);
            writer.U32(Number);
            writer.U64(Tag);
            writer.U64(Time);
            Pose.Write(writer);
            Frustum.Write(writer);
            writer.U8((int)Flags);
            if (jpeg != null) writer.Raw(jpeg);
            writer.EndMessage();
        }

        /// <summary>The CRC-16 of the number's four bytes, which the stamp shows after them.</summary>
        public int NumberCrc()
        {
            int crc = 0xFFFF;
            for (int bit = 31; bit >= 0; bit--)
            {
                bool isCarry = (crc >> 15 & 1) != (Number >> bit & 1);
                crc = (crc << 1 ^ (isCarry ? 0x1021 : 0)) & 0xFFFF;
            }
            return crc;
        }
    }

    /// <summary>What the view costs the app, and the size and rate that follow from that.</summary>
    internal struct ViewStats
    {
        public Transport Transport;
        public int Width, Height;
        public float Rate, FrameMs, CostMs;

        public void Write(ByteWriter writer)
        {
            writer.BeginMessage(ViewKind.Stats);
            writer.U8((int)Transport);
            writer.U16(Width);
            writer.U16(Height);
            writer.Float(Rate);
            writer.Float(FrameMs);
            writer.Float(CostMs);
            writer.EndMessage();
        }
    }
}
