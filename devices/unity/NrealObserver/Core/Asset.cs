namespace NrealObserver.Core
{
    /// <summary>A mesh or texture on its way into the store. Read the rest only once it is settled.</summary>
    internal sealed class Asset
    {
        volatile bool isSettled;

        public bool IsSettled => isSettled;
        public AssetHash Hash { get; private set; }

        /// <summary>Why it cannot be sent, or null.</summary>
        public string Problem { get; private set; }

        public static Asset Failed(string problem)
        {
            var asset = new Asset();
            asset.Settle(default(AssetHash), problem);
            return asset;
        }

        public void Settle(AssetHash hash, string problem)
        {
            Hash = hash;
            Problem = problem;
            isSettled = true;
        }
    }
}
