namespace NrealObserver.Core
{
    using System;
    using System.IO;
    using System.Net;
    using System.Net.Sockets;
    using System.Threading;

    /// <summary>
    /// One TCP connection. Its caller's thread reads, and answers pings the moment they come;
    /// a second thread sends what the main thread leaves in the mailroom.
    /// </summary>
    internal sealed class Connection
    {
        const int IdleWakeMs = 100;
        const int MaxIncomingFrame = 64 << 10, MaxKeyAnswerFrame = 256;
        const int BytesPerWrite = 16 << 10; // so that a Pong can get in between the batches of a long backlog

        readonly Socket socket;
        readonly int number;
        readonly Mailroom mailroom;
        readonly object sendGate = new object();
        readonly ByteWriter reply = new ByteWriter(2 * BytesPerWrite), mail = new ByteWriter(2 * BytesPerWrite);
        volatile bool isStreaming, hasEnded;
        long heartbeatDue;

        public Connection(Socket socket, int number, Mailroom mailroom)
        {
            this.socket = socket;
            this.number = number;
            this.mailroom = mailroom;
        }

        /// <summary>It has got past the pairing key, if there is one.</summary>
        public bool HasLoggedIn { get; private set; }

        /// <summary>Returns when the app closes, and throws when the connection fails.</summary>
        public void Run(Identity identity)
        {
            mailroom.Incoming.Open(number);
            mailroom.Outgoing.Open(number);
            if (identity.Key == "") identity.WriteHelloAndLogin(reply);
            else LogInWithKey(identity);
            Send(reply);
            HasLoggedIn = true;
            var sender = new Thread(KeepSending) { IsBackground = true, Name = "NrealObserver sender" };
            sender.Start();
            try
            {
                KeepReceiving();
            }
            finally
            {
                mailroom.IsConnected = mailroom.IsSightingWanted = false;
                hasEnded = true;
                socket.ShutDown(SocketShutdown.Both);
                mailroom.SomethingToSend.Set();
                sender.Join();
            }
        }

        // Until the service has proved the key, it is sent only the Hello, and nothing that it asks is answered.
        void LogInWithKey(Identity identity)
        {
            var exchange = new KeyExchange(identity.Key);
            EndPoint service = socket.RemoteEndPoint;
            identity.WriteHello(reply);
            exchange.WriteChallenge(reply);
            Send(reply);
            ByteReader answer;
            if (!TryReceiveKeyAnswer(out answer))
            {
                throw new IOException(
                    $"{service} did not prove that it has this app's pairing key. It may be another server, or an " +
                    "older nreal-observer, or it has locked new headsets out.");
            }
            if (!exchange.IsProvedBy(answer))
            {
                throw new IOException(
                    $"The pairing key of the laptop at {service} does not match this app's. If it is your laptop, " +
                    "run 'nreal-observer pair' on it with this app's PairingKey.cs.");
            }
            exchange.WriteProof(reply);
            identity.WriteLogin(reply);
        }

        // A service sends nothing else before the login, so no later frame can be lost with this buffer.
        bool TryReceiveKeyAnswer(out ByteReader answer)
        {
            answer = default(ByteReader);
            var buffer = new byte[MaxKeyAnswerFrame];
            long deadline = Clock.Now + Sockets.SilenceTimeoutMs * Clock.Millisecond;
            for (int filled = 0; filled < buffer.Length && Clock.Now < deadline;)
            {
                SocketError error;
                int count = socket.Receive(buffer, filled, buffer.Length - filled, SocketFlags.None, out error);
                if (count <= 0) break;
                filled += count;
                var stream = new ByteReader(buffer, 0, filled);
                MessageId id;
                if (Framing.TryRead(ref stream, out id, out answer)) return id == MessageId.KeyAnswer;
            }
            return false;
        }

        void KeepReceiving()
        {
            var buffer = new byte[MaxIncomingFrame];
            for (int filled = 0; filled < buffer.Length;)
            {
                int count = socket.Receive(buffer, filled, buffer.Length - filled, SocketFlags.None);
                if (count == 0 && mailroom.IsClosing) return;
                if (count == 0) throw new IOException("The connection was closed.");
                var stream = new ByteReader(buffer, 0, filled + count);
                MessageId id;
                ByteReader body;
                while (Framing.TryRead(ref stream, out id, out body)) Handle(id, body);
                filled = stream.Remaining;
                Buffer.BlockCopy(buffer, stream.Rest.Offset, buffer, 0, filled);
            }
            throw new InvalidDataException("The other end is not a Sharing server.");
        }

        void Handle(MessageId id, ByteReader body)
        {
            mailroom.Problem = null;
            mailroom.IsConnected = true;
            switch (id)
            {
                case MessageId.Ping:
                    SendPong(body.U64());
                    if (!isStreaming) BeginStream();
                    break;
                case MessageId.Ack:
                    mailroom.Batches.Acknowledge(body.U32());
                    mailroom.IsSightingWanted = body.U8() == 1;
                    break;
                case MessageId.Want:
                    var hash = new AssetHash(body.Slice(AssetHash.Size));
                    mailroom.Assets.WriteChunk(reply, hash, body.U32());
                    Send(reply);
                    break;
                case MessageId.ViewOffer:
                    mailroom.View.OnOffer(new ViewOffer(((IPEndPoint)socket.RemoteEndPoint).Address, body));
                    break;
                default:
                    ArraySegment<byte> bytes = body.Rest;
                    int header = Framing.HeaderSize;
                    mailroom.Incoming.Put(number, bytes.Array, bytes.Offset - header, bytes.Count + header);
                    break;
            }
        }

        void SendPong(long echo)
        {
            int frame = reply.BeginFrame(MessageId.Pong);
            reply.U64(echo);
            reply.U64(Clock.Now);
            reply.EndFrame(frame);
            Send(reply);
        }

        // Not before the first Pong, as the service cannot place a sample in time without one.
        void BeginStream()
        {
            mailroom.Notes.Rewind();
            mailroom.Sightings.Rewind();
            mailroom.Batches.Rewind();
            mailroom.StreamsBegun++;
            isStreaming = true;
            mailroom.SomethingToSend.Set();
        }

        void KeepSending()
        {
            try
            {
                while (!hasEnded)
                {
                    bool isClosing = mailroom.IsClosing;
                    CollectMail();
                    if (mail.Length > 0) Send(mail);
                    else if (isClosing) break;
                    else mailroom.SomethingToSend.WaitOne(IdleWakeMs);
                }
                if (!hasEnded) SayGoodbye();
            }
            catch (Exception)
            {
                socket.ShutDown(SocketShutdown.Both); // which wakes the reader, to connect again
            }
        }

        void CollectMail()
        {
            if (Clock.Now >= heartbeatDue)
            {
                heartbeatDue = Clock.Now + Clock.Second;
                int frame = mail.BeginFrame(MessageId.ListObjects);
                Protobuf.WriteField(mail, 1, 1);
                mail.EndFrame(frame);
            }
            int connection;
            ByteWriter stockFrames = mailroom.Outgoing.Take(out connection);
            mail.Raw(stockFrames.Bytes, 0, stockFrames.Length);
            if (!isStreaming) return;
            mailroom.Notes.WriteUnsent(mail);
            mailroom.Sightings.WriteUnsent(mail);
            bool isMoreWaiting = true;
            while (isMoreWaiting && mail.Length < BytesPerWrite) isMoreWaiting = mailroom.Batches.WriteNext(mail);
        }

        void SayGoodbye()
        {
            mail.EndFrame(mail.BeginFrame(MessageId.Goodbye));
            Send(mail);
            socket.ShutDown(SocketShutdown.Send); // closing with unread pings would reset it, and could lose the Goodbye
        }

        void Send(ByteWriter frames)
        {
            lock (sendGate) socket.SendAll(frames);
            frames.Clear();
        }
    }
}
