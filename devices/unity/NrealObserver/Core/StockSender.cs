namespace NrealObserver.Core
{
    /// <summary>Queues stock Sharing's requests. Each call tells whether its frame was queued.</summary>
    internal sealed class StockSender
    {
        public const int ValuesType = 1, RpcType = 2;
        const int MaxFrame = 4096; // the most that Nreal's client can read, and so that the service relays

        readonly Mailroom mailroom;
        readonly ByteWriter writer = new ByteWriter(MaxFrame);

        public StockSender(Mailroom mailroom)
        {
            this.mailroom = mailroom;
        }

        /// <summary>The connection that the main thread knows of. A newer one refuses its frames.</summary>
        public int Connection { get; set; }

        public bool Create(string key)
        {
            Begin(MessageId.CreateObject, Framing.Server);
            Protobuf.WriteField(writer, 1, key);
            return Queue();
        }

        public bool Destroy(int id)
        {
            Begin(MessageId.DestroyObject, Framing.Server);
            Protobuf.WriteField(writer, 1, id);
            return Queue();
        }

        public bool Values(int id, byte[] values, string target)
        {
            BeginData(ValuesType, id, target);
            writer.Raw(values);
            return Queue();
        }

        public bool Rpc(int id, string method, string target)
        {
            BeginData(RpcType, id, target);
            writer.Utf8(method);
            return Queue();
        }

        void BeginData(int type, int id, string target)
        {
            Begin(MessageId.Data, target);
            writer.U32(type);
            writer.U32(id);
        }

        void Begin(MessageId id, string target)
        {
            writer.Clear();
            writer.BeginFrame(id, target);
        }

        bool Queue()
        {
            writer.EndFrame(0);
            if (!mailroom.IsConnected || writer.Length > MaxFrame) return false;
            bool isQueued = mailroom.Outgoing.Put(Connection, writer.Bytes, 0, writer.Length);
            mailroom.SomethingToSend.Set();
            return isQueued;
        }
    }
}
