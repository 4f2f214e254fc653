namespace NrealObserver.Core
{
    using System;
    using System.Collections.Generic;

    /// <summary>Stock Sharing for the app: net objects, their values and RPCs. For the main thread.</summary>
    public sealed class Sharing
    {
        public const string Everyone = "Everyone", Others = "Others";

        readonly StockSender sender;
        readonly NetObjectTable table;
        readonly Action<Exception> report;

        internal Sharing(string guid, Mailroom mailroom, Action<Exception> report)
        {
            Guid = guid;
            this.report = report;
            sender = new StockSender(mailroom);
            table = new NetObjectTable(guid, sender, made => Raise(Created, made), gone => Raise(Destroyed, gone));
        }

        /// <summary>An object has its id. One of the app's own may get another after a reconnect.</summary>
        public event Action<NetObject> Created;

        /// <summary>An object is gone for good, or the service refused to create it.</summary>
        public event Action<NetObject> Destroyed;

        /// <summary>The bytes are valid only during the call.</summary>
        public event Action<NetObject, ArraySegment<byte>> ValuesReceived;

        public event Action<NetObject, string> RpcReceived;

        public string Guid { get; }
        public IEnumerable<NetObject> Objects => table.All;

        /// <summary>It may be called while not connected. The object is created again after each reconnect.</summary>
        public NetObject Create(string key) => table.Create(key ?? "");

        public void Destroy(NetObject netObject)
        {
            if (netObject != null) table.Destroy(netObject);
        }

        /// <param name="target">Everyone, Others or a client's GUID.</param>
        /// <returns>False if nothing was sent, as when not connected.</returns>
        public bool SendValues(NetObject netObject, byte[] values, string target = Everyone)
        {
            return Exists(netObject) && values != null && sender.Values(netObject.Id, values, target ?? Everyone);
        }

        /// <param name="target">Everyone, Others or a client's GUID.</param>
        /// <returns>False if nothing was sent, as when not connected.</returns>
        public bool SendRpc(NetObject netObject, string method, string target = Everyone)
        {
            return Exists(netObject) && method != null && sender.Rpc(netObject.Id, method, target ?? Everyone);
        }

        internal void UseConnection(int connection)
        {
            if (connection == sender.Connection) return;
            sender.Connection = connection;
            table.OnNewConnection();
        }

        internal void Handle(MessageId id, ByteReader body)
        {
            switch (id)
            {
                case MessageId.ObjectList: table.OnList(body); break;
                case MessageId.ObjectCreated: table.OnCreated(Protobuf.Find(body, 1).Content); break;
                case MessageId.ObjectDestroyed: table.OnDestroyed(Protobuf.Find(body, 1).Value); break;
                case MessageId.DataRelayed: HandleData(body); break;
            }
        }

        static bool Exists(NetObject netObject) => netObject != null && netObject.Id != NetObject.NoId;

        void HandleData(ByteReader body)
        {
            if (body.Remaining < 8) return; // some other app's own bytes
            int type = body.I32();
            NetObject netObject = table.Find(body.I32());
            if (netObject == null) return;
            if (type == StockSender.RpcType) RpcReceived?.Invoke(netObject, body.RestAsText());
            else if (type == StockSender.ValuesType && !netObject.IsMine) ValuesReceived?.Invoke(netObject, body.Rest);
        }

        // The table is in mid-change, so the app's exception must not unwind through it.
        void Raise(Action<NetObject> handlers, NetObject netObject)
        {
            try
            {
                handlers?.Invoke(netObject);
            }
            catch (Exception error)
            {
                report(error);
            }
        }
    }
}
