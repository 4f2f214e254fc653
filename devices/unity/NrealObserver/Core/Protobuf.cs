namespace NrealObserver.Core
{
    using System.IO;
    using System.Text;

    /// <summary>The little of protobuf that Sharing's bodies use.</summary>
    internal static class Protobuf
    {
        const int Number = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5;

        public struct Field
        {
            public int Index;
            public int Value;
            public ByteReader Content;
        }

        public static void WriteField(ByteWriter writer, int index, int value)
        {
            WriteVarint(writer, index << 3 | Number);
            WriteVarint(writer, value);
        }

        public static void WriteField(ByteWriter writer, int index, string text)
        {
            WriteVarint(writer, index << 3 | Delimited);
            WriteVarint(writer, Encoding.UTF8.GetByteCount(text));
            writer.Utf8(text);
        }

        public static Field ReadField(ref ByteReader reader)
        {
            int tag = ReadVarint(ref reader);
            var field = new Field { Index = tag >> 3 };
            switch (tag & 7)
            {
                case Number: field.Value = ReadVarint(ref reader); break;
                case Delimited:
                    int length = ReadVarint(ref reader);
                    field.Content = reader.Slice(length);
                    break;
                case Fixed64: reader.Slice(8); break;
                case Fixed32: reader.Slice(4); break;
                default: throw new InvalidDataException("A body is not protobuf.");
            }
            return field;
        }

        /// <summary>The first field with this index, or an empty one.</summary>
        public static Field Find(ByteReader message, int index)
        {
            while (message.Remaining > 0)
            {
                Field field = ReadField(ref message);
                if (field.Index == index) return field;
            }
            return default(Field);
        }

        static void WriteVarint(ByteWriter writer, long value)
        {
            ulong rest = (ulong)value;
            for (; rest >= 0x80; rest >>= 7) writer.U8((int)(rest & 0x7F) | 0x80);
            writer.U8((int)rest);
        }

        static int ReadVarint(ref ByteReader reader)
        {
            long value = 0;
            for (int shift = 0; ; shift += 7)
            {
                int piece = reader.U8();
                value |= (long)(piece & 0x7F) << shift;
                if (piece < 0x80) return (int)value;
            }
        }
    }
}
