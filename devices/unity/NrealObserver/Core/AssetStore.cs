namespace NrealObserver.Core
{
    using System;
    using System.Collections.Generic;
    using System.Threading;

    /// <summary>Meshes and textures by content hash, kept after upload: a restarted service asks again.</summary>
    internal sealed class AssetStore
    {
        const int MaxAssetBytes = 32 * 1000 * 1000;
        const int MaxTotalBytes = 256 * 1000 * 1000;
        const int ChunkBytes = 16384;

        static readonly byte[] missing = new byte[0];

        readonly Dictionary<AssetHash, byte[]> contents = new Dictionary<AssetHash, byte[]>();
        readonly Dictionary<AssetHash, int> copies = new Dictionary<AssetHash, int>(); // two meshes may be alike
        volatile int totalBytes;

        public int TotalBytes => totalBytes;

        /// <summary>Encodes and hashes on a pool thread, as a large mesh would cost the app several frames.</summary>
        public Asset Add(Asset asset, Func<byte[]> encode)
        {
            ThreadPool.QueueUserWorkItem(_ =>
            {
                try
                {
                    byte[] content = encode();
                    AssetHash hash = AssetHash.Of(content);
                    string problem = Keep(hash, content);
                    asset.Settle(problem == null ? hash : default(AssetHash), problem);
                }
                catch (Exception error)
                {
                    asset.Settle(default(AssetHash), $"could not be encoded ({error.Message})");
                }
            });
            return asset;
        }

        /// <summary>Undoes one Add, once that has settled.</summary>
        public void Remove(Asset asset)
        {
            if (asset.Problem != null) return;
            lock (contents)
            {
                if (--copies[asset.Hash] > 0) return;
                totalBytes -= contents[asset.Hash].Length;
                contents.Remove(asset.Hash);
                copies.Remove(asset.Hash);
            }
        }

        /// <summary>Appends the Chunk that answers a Want.</summary>
        public void WriteChunk(ByteWriter writer, AssetHash hash, long offset)
        {
            byte[] content;
            lock (contents)
            {
                if (!contents.TryGetValue(hash, out content)) content = missing;
            }
            int frame = writer.BeginFrame(MessageId.Chunk);
            hash.Write(writer);
            writer.U32(content.Length);
            writer.U32(offset);
            if (offset < content.Length)
            {
                writer.Raw(content, (int)offset, Math.Min(ChunkBytes, content.Length - (int)offset));
            }
            writer.EndFrame(frame);
        }

        string Keep(AssetHash hash, byte[] content)
        {
            if (content.Length > MaxAssetBytes) return "is larger than 32 MB";
            lock (contents)
            {
                if (contents.ContainsKey(hash))
                {
                    copies[hash]++;
                    return null;
                }
                if (totalBytes + content.Length > MaxTotalBytes) return "does not fit in the 256 MB for all assets";
                contents.Add(hash, content);
                copies.Add(hash, 1);
                totalBytes += content.Length;
                return null;
            }
        }
    }
}
