namespace NrealObserver.Core
{
    using System;
    using System.Text;

    /// <summary>Little-endian bytes, in a buffer that is reused and grows only when it must.</summary>
    internal sealed class ByteWriter
    {
        byte[] bytes;

        public ByteWriter(int capacity)
        {
            bytes = new byte[capacity];
        }

        public byte[] Bytes => bytes;
        public int Length { get; private set; }

        public void Clear() => Length = 0;
        public void U8(int value) => Integer(value, 1);
        public void U16(int value) => Integer(value, 2);
        public void U24(int value) => Integer(value, 3);
        public void U32(long value) => Integer(value, 4);
        public void U48(long value) => Integer(value, 6);
        public void U64(long value) => Integer(value, 8);
        public void Float(float value) => U32(new FloatBits { Value = value }.Bits);
        public void Raw(byte[] source) => Raw(source, 0, source.Length);

        public void Raw(byte[] source, int offset, int count)
        {
            int at = Extend(count);
            Buffer.BlockCopy(source, offset, bytes, at, count);
        }

        public void Utf8(string text)
        {
            int at = Extend(Encoding.UTF8.GetByteCount(text));
            Encoding.UTF8.GetBytes(text, 0, text.Length, bytes, at);
        }

        /// <summary>Text that is too long is cut between two characters.</summary>
        public void Str8(string text, int maxBytes = byte.MaxValue)
        {
            int start = Extend(1) + 1;
            Utf8(text);
            if (Length - start > maxBytes)
            {
                Length = start + maxBytes;
                while ((bytes[Length] & 0xC0) == 0x80) Length--;
            }
            Overwrite(start - 1, Length - start, 1);
        }

        public void Overwrite(int at, long value, int size)
        {
            for (int i = 0; i < size; i++) bytes[at + i] = (byte)(value >> (8 * i));
        }

        public byte[] ToArray()
        {
            var copy = new byte[Length];
            Buffer.BlockCopy(bytes, 0, copy, 0, Length);
            return copy;
        }

        void Integer(long value, int size) => Overwrite(Extend(size), value, size);

        int Extend(int count)
        {
            if (Length + count > bytes.Length) Array.Resize(ref bytes, 2 * (Length + count));
            Length += count;
            return Length - count;
        }
    }
}
