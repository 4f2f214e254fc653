namespace NrealObserver.Core
{
    /// <summary>An object of stock Sharing, which every client of the service sees.</summary>
    public sealed class NetObject
    {
        public const int NoId = -1;

        internal bool IsRequested;

        internal NetObject(string key, string owner, bool isMine)
        {
            Key = key;
            Owner = owner;
            IsMine = isMine;
        }

        public string Key { get; }

        /// <summary>The GUID of the client that created it.</summary>
        public string Owner { get; }

        public bool IsMine { get; }

        /// <summary>NoId while it does not exist on the service. It may change after a reconnect.</summary>
        public int Id { get; internal set; } = NoId;
    }
}
