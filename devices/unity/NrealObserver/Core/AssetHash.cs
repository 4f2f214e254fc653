namespace NrealObserver.Core
{
    using System;
    using System.Security.Cryptography;

    /// <summary>The first 16 bytes of an asset's SHA-256. The default value stands for no asset.</summary>
    internal struct AssetHash : IEquatable<AssetHash>
    {
        public const int Size = 16;

        readonly long low, high;

        public AssetHash(ByteReader bytes)
        {
            low = bytes.U64();
            high = bytes.U64();
        }

        public static AssetHash Of(byte[] content)
        {
            // SHA256.Create() finds its class by reflection, and IL2CPP may have stripped that class.
            using (var sha = new SHA256Managed())
            {
                return new AssetHash(new ByteReader(sha.ComputeHash(content), 0, Size));
            }
        }

        public void Write(ByteWriter writer)
        {
            writer.U64(low);
            writer.U64(high);
        }

        public bool Equals(AssetHash other) => low == other.low && high == other.high;
        public override bool Equals(object other) => other is AssetHash && Equals((AssetHash)other);
        public override int GetHashCode() => (int)low;
    }
}
