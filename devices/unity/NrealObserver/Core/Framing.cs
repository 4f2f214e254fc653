namespace NrealObserver.Core
{
    using System.IO;

    /// <summary>Sharing's header: an id, the body's length and a padded target.</summary>
    internal static class Framing
    {
        public const int HeaderSize = 44;
        public const int TargetSize = 36;
        public const string Server = "Server";

        /// <returns>The frame's start, to be given to EndFrame after the body is written.</returns>
        public static int BeginFrame(this ByteWriter writer, MessageId id, string target = Server)
        {
            int start = writer.Length;
            writer.U32((int)id);
            writer.U32(0);
            for (int i = 0; i < TargetSize; i++) writer.U8(i < target.Length ? target[i] : '_');
            return start;
        }

        public static void EndFrame(this ByteWriter writer, int start)
        {
            writer.Overwrite(start + 4, writer.Length - start - HeaderSize, 4);
        }

        /// <summary>Takes one frame off the stream, or leaves the stream as it is if the frame is incomplete.</summary>
        public static bool TryRead(ref ByteReader stream, out MessageId id, out ByteReader body)
        {
            id = default(MessageId);
            body = default(ByteReader);
            if (stream.Remaining < HeaderSize) return false;

            ByteReader rest = stream;
            id = (MessageId)rest.I32();
            int length = rest.I32();
            if (length < 0) throw new InvalidDataException("A frame has a negative length.");
            rest.Slice(TargetSize);
            if (rest.Remaining < length) return false;
            body = rest.Slice(length);
            stream = rest;
            return true;
        }
    }
}
