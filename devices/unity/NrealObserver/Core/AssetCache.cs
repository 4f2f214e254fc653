namespace NrealObserver.Core
{
    using System.Collections.Generic;

    /// <summary>
    /// Counts each asset's users, for the main thread. One that nothing uses is kept while there is room,
    /// so that a prefab that is spawned again is not copied again.
    /// </summary>
    internal sealed class AssetCache
    {
        const int MaxUnused = 256;
        const int RoomyBytes = 64 * 1000 * 1000;

        sealed class Entry
        {
            public Asset Asset;
            public int Users;
        }

        readonly AssetStore store;
        readonly Dictionary<string, Entry> entries = new Dictionary<string, Entry>();
        readonly List<string> unused = new List<string>(); // the longest unused first

        public AssetCache(AssetStore store)
        {
            this.store = store;
        }

        public bool Contains(string key) => entries.ContainsKey(key);

        /// <summary>The caller is its first user.</summary>
        public Asset Add(string key, Asset asset)
        {
            entries.Add(key, new Entry { Asset = asset, Users = 1 });
            return asset;
        }

        public Asset Use(string key)
        {
            Entry entry = entries[key];
            if (entry.Users++ == 0) unused.Remove(key);
            return entry.Asset;
        }

        public void Release(string key)
        {
            Entry entry = entries[key];
            if (--entry.Users > 0) return;
            // One that did not fit may fit next time.
            if (entry.Asset.IsSettled && entry.Asset.Problem != null) entries.Remove(key);
            else unused.Add(key);
        }

        public void Trim()
        {
            while (unused.Count > MaxUnused || (unused.Count > 0 && store.TotalBytes > RoomyBytes))
            {
                Asset asset = entries[unused[0]].Asset;
                if (!asset.IsSettled) return; // it is not in the store yet
                store.Remove(asset);
                entries.Remove(unused[0]);
                unused.RemoveAt(0);
            }
        }
    }
}
