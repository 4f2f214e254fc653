namespace NrealObserver.Core
{
    using System;
    using System.IO;
    using System.Text;

    /// <summary>Reads a stretch of a buffer in place. Reading past its end throws InvalidDataException.</summary>
    internal struct ByteReader
    {
        readonly byte[] bytes;
        readonly int end;
        int position;

        public ByteReader(byte[] bytes, int offset, int count)
        {
            this.bytes = bytes;
            position = offset;
            end = offset + count;
        }

        public int Remaining => end - position;
        public ArraySegment<byte> Rest => new ArraySegment<byte>(bytes, position, Remaining);

        public int U8() => (int)Integer(1);
        public int U16() => (int)Integer(2);
        public int U24() => (int)Integer(3);
        public int I32() => (int)Integer(4);
        public long U32() => Integer(4);
        public long U64() => Integer(8);
        public float Float() => new FloatBits { Bits = (uint)Integer(4) }.Value;
        public string Str8() => Slice(U8()).RestAsText();
        public string RestAsText() => bytes == null ? "" : Encoding.UTF8.GetString(bytes, position, Remaining);
        public ByteReader Slice(int count) => new ByteReader(bytes, Advance(count), count);

        long Integer(int size)
        {
            int at = Advance(size);
            long value = 0;
            for (int i = 0; i < size; i++) value |= (long)bytes[at + i] << (8 * i);
            return value;
        }

        int Advance(int count)
        {
            if (count < 0 || count > Remaining) throw new InvalidDataException("A frame is too short.");
            position += count;
            return position - count;
        }
    }
}
