namespace NrealObserver.Core
{
    using System;
    using System.Collections.Generic;

    /// <summary>Keeps the known net objects in step with the service's list, and this app's own alive on it.</summary>
    internal sealed class NetObjectTable
    {
        const int KeyField = 1, IdField = 2, OwnerField = 3;

        readonly string guid;
        readonly StockSender sender;
        readonly Action<NetObject> created, destroyed;
        readonly Dictionary<int, NetObject> byId = new Dictionary<int, NetObject>();
        readonly List<NetObject> unborn = new List<NetObject>(), scratch = new List<NetObject>();
        readonly HashSet<int> listed = new HashSet<int>(), doomed = new HashSet<int>();
        bool hasList;

        public NetObjectTable(string guid, StockSender sender, Action<NetObject> created, Action<NetObject> destroyed)
        {
            this.guid = guid;
            this.sender = sender;
            this.created = created;
            this.destroyed = destroyed;
        }

        public IEnumerable<NetObject> All => byId.Values;

        public NetObject Find(int id)
        {
            NetObject found;
            return byId.TryGetValue(id, out found) ? found : null;
        }

        public NetObject Create(string key)
        {
            var netObject = new NetObject(key, guid, true);
            unborn.Add(netObject);
            RequestUnborn();
            return netObject;
        }

        public void Destroy(NetObject netObject)
        {
            if (unborn.Remove(netObject) || !byId.Remove(netObject.Id)) return;
            Doom(netObject.Id);
            destroyed(netObject);
            netObject.Id = NetObject.NoId;
        }

        public void OnNewConnection()
        {
            hasList = false;
            foreach (NetObject netObject in unborn) netObject.IsRequested = false;
        }

        public void OnList(ByteReader list)
        {
            listed.Clear();
            for (ByteReader rest = list; rest.Remaining > 0;) listed.Add(IdOf(Protobuf.ReadField(ref rest).Content));
            scratch.Clear();
            foreach (NetObject known in byId.Values)
            {
                if (!listed.Contains(known.Id)) scratch.Add(known);
            }
            foreach (NetObject missing in scratch) OnDestroyed(missing.Id);
            if (doomed.Count > 0) doomed.IntersectWith(listed);

            while (list.Remaining > 0) OnCreated(Protobuf.ReadField(ref list).Content);
            hasList = true;
            RequestUnborn();
        }

        public void OnCreated(ByteReader description)
        {
            int id = IdOf(description);
            if (doomed.Contains(id)) Doom(id); // the first request may have gone down with a connection
            else if (!byId.ContainsKey(id)) Add(id, TextOf(description, KeyField), TextOf(description, OwnerField));
        }

        public void OnDestroyed(int id)
        {
            NetObject netObject = Find(id);
            if (netObject == null) return;
            byId.Remove(id);
            bool wentWithTheConnection = netObject.IsMine && !hasList;
            if (wentWithTheConnection) unborn.Add(netObject);
            else destroyed(netObject);
            netObject.Id = NetObject.NoId;
            netObject.IsRequested = false;
        }

        void Add(int id, string key, string owner)
        {
            NetObject netObject = owner == guid ? TakeUnborn(key) : new NetObject(key, owner, false);
            if (id == NetObject.NoId) // refused
            {
                if (netObject != null && netObject.IsMine) destroyed(netObject);
            }
            else if (netObject == null) // the app destroyed it while it was being created
            {
                Doom(id);
            }
            else
            {
                netObject.Id = id;
                byId.Add(id, netObject);
                created(netObject);
            }
        }

        NetObject TakeUnborn(string key)
        {
            NetObject netObject = unborn.Find(candidate => candidate.Key == key);
            unborn.Remove(netObject);
            return netObject;
        }

        // Only once the list has shown which of them outlived the last connection.
        void RequestUnborn()
        {
            if (!hasList) return;
            foreach (NetObject netObject in unborn)
            {
                if (!netObject.IsRequested) netObject.IsRequested = sender.Create(netObject.Key);
            }
        }

        void Doom(int id)
        {
            doomed.Add(id);
            sender.Destroy(id);
        }

        static int IdOf(ByteReader description) => Protobuf.Find(description, IdField).Value;

        static string TextOf(ByteReader message, int field) => Protobuf.Find(message, field).Content.RestAsText();
    }
}
