namespace NrealObserver.Core
{
    using System;
    using System.IO;
    using System.Net.Sockets;
    using System.Threading;

    /// <summary>
    /// One view connection. The thread that runs it reads, and a second one sends what the main thread and
    /// the audio thread queue. Only Run and SendJpeg block.
    /// </summary>
    internal sealed class ViewConnection
    {
        const int Version = 1, IdleWakeMs = 100;

        readonly Socket socket;
        readonly object gate = new object(), sendGate = new object();
        readonly FrameQueue headers = new FrameQueue(), sounds = new FrameQueue();
        readonly AutoResetEvent somethingToSend = new AutoResetEvent(false);
        readonly ByteWriter header = new ByteWriter(128), jpegLayer = new ByteWriter(128);
        byte[] received = new byte[128];
        volatile string rtpUrl;
        volatile bool isJpegWanted, hasEnded;
        ViewRequest? request;
        ViewStats? stats;

        public ViewConnection(Socket socket)
        {
            this.socket = socket;
        }

        public bool IsOpen => rtpUrl != null && !hasEnded;
        public string RtpUrl => rtpUrl;
        public bool IsJpegWanted => isJpegWanted;
        public long Dropped => headers.Dropped + sounds.Dropped;

        public bool HasRequest
        {
            get { lock (gate) return request.HasValue; }
        }

        /// <summary>Takes the newest request. Ask HasRequest first.</summary>
        public ViewRequest TakeRequest()
        {
            lock (gate)
            {
                ViewRequest newest = request.Value;
                request = null;
                return newest;
            }
        }

        public void SetStats(ViewStats newest)
        {
            lock (gate) stats = newest;
        }

        /// <summary>Announces a picture that goes through the hardware encoder. For the main thread.</summary>
        public void QueueLayer(LayerHeader layer)
        {
            layer.Write(header, null);
            Queue(headers, header);
        }

        public void QueueSound(ByteWriter message) => Queue(sounds, message);

        /// <summary>
        /// Blocks while the network is slow, which is what holds further layers back. One thread at a time.
        /// </summary>
        /// <returns>False if the file is too large to send.</returns>
        public bool SendJpeg(LayerHeader layer, byte[] jpeg)
        {
            layer.Write(jpegLayer, jpeg);
            if (jpegLayer.Length > ViewFraming.MaxBodySize) return false;
            Send(jpegLayer);
            return true;
        }

        public void Close()
        {
            hasEnded = true;
            socket.ShutDown(SocketShutdown.Both); // which wakes the reader
        }

        /// <summary>Throws when the connection ends.</summary>
        public void Run(ViewOffer offer)
        {
            var open = new ByteWriter(64);
            open.BeginMessage(ViewKind.Open);
            open.U16(Version);
            open.Raw(offer.Ticket);
            open.EndMessage();
            Send(open);
            new Thread(KeepSending) { IsBackground = true, Name = "NrealObserver view sender" }.Start();
            try
            {
                while (true) ReceiveMessage(offer);
            }
            finally
            {
                Close();
            }
        }

        void ReceiveMessage(ViewOffer offer)
        {
            ByteReader prefix = Receive(ViewFraming.HeaderSize);
            long length = prefix.U32();
            var kind = (ViewKind)prefix.U8();
            if (length > ViewFraming.MaxBodySize) throw new InvalidDataException("A message is too long.");
            ByteReader body = Receive((int)length);
            switch (kind)
            {
                case ViewKind.Opened:
                    rtpUrl = $"rtp://{offer.EndPoint.Address}:{body.U16()}";
                    break;
                case ViewKind.Feedback:
                    isJpegWanted = (body.U8() & 1) != 0;
                    break;
                case ViewKind.Request:
                    var newest = new ViewRequest(body);
                    if (!newest.IsValid) break;
                    lock (gate) request = newest;
                    break;
            }
        }

        ByteReader Receive(int size)
        {
            if (size > received.Length) received = new byte[size];
            for (int filled = 0; filled < size;)
            {
                int count = socket.Receive(received, filled, size - filled, SocketFlags.None);
                if (count == 0) throw new IOException("The connection was closed.");
                filled += count;
            }
            return new ByteReader(received, 0, size);
        }

        void Queue(FrameQueue queue, ByteWriter message)
        {
            queue.Put(0, message.Bytes, 0, message.Length);
            somethingToSend.Set();
        }

        // Stats go from here, so that the connection outlasts a main thread that is loading a scene.
        void KeepSending()
        {
            var message = new ByteWriter(32);
            for (long statsDue = 0; !hasEnded; somethingToSend.WaitOne(IdleWakeMs))
            {
                int unused;
                Send(headers.Take(out unused));
                Send(sounds.Take(out unused));
                ViewStats? newest;
                lock (gate) newest = stats;
                if (!newest.HasValue || Clock.Now < statsDue) continue;
                statsDue = Clock.Now + Clock.Second;
                newest.Value.Write(message);
                Send(message);
            }
        }

        void Send(ByteWriter messages)
        {
            try
            {
                lock (sendGate) socket.SendAll(messages);
            }
            catch (Exception error) when (error is SocketException || error is ObjectDisposedException)
            {
                Close();
            }
        }
    }
}
