namespace NrealObserver.Core
{
    using System;
    using System.Collections.Generic;
    using System.IO;
    using System.Net;
    using System.Net.Sockets;
    using System.Text;

    /// <summary>Turns a typed address, or else Sharing's discovery, into an endpoint. It blocks.</summary>
    internal sealed class ServiceFinder
    {
        const int SharingPort = 1024, DiscoveryPort = 1989;
        const int AnswerTimeoutMs = 1000;
        const int MaxTried = 64;

        readonly string address, discoveryAddress;
        readonly List<IPEndPoint> tried = new List<IPEndPoint>(); // the latest last

        /// <param name="address">HOST or HOST:PORT of the service, or blank to discover it.</param>
        /// <param name="discoveryAddress">HOST or HOST:PORT to which the discovery datagram goes.</param>
        public ServiceFinder(string address, string discoveryAddress)
        {
            this.address = address;
            this.discoveryAddress = discoveryAddress ?? "";
        }

        public IPEndPoint Find() => string.IsNullOrWhiteSpace(address) ? Discover() : Resolve(address, SharingPort);

        /// <summary>The next discovery takes this service as soon as it answers.</summary>
        public void MarkGood(IPEndPoint service) => tried.Remove(service);

        IPEndPoint Discover()
        {
            IPEndPoint target = Resolve(discoveryAddress, DiscoveryPort);
            using (var socket = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp))
            {
                if (IPAddress.IsLoopback(target.Address)) socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
                else socket.EnableBroadcast = true;
                socket.SendTo(Encoding.ASCII.GetBytes("RequestForServerIP"), target);
                IPEndPoint chosen = ChooseAnswer(socket);
                if (chosen == null) throw new IOException($"Nothing answered the discovery datagram to {target}.");
                tried.Remove(chosen);
                tried.Add(chosen);
                if (tried.Count > MaxTried) tried.RemoveAt(0);
                return chosen;
            }
        }

        // Another booth's laptop may always answer first, so those that answer take turns.
        IPEndPoint ChooseAnswer(Socket socket)
        {
            IPEndPoint chosen = null;
            var answer = new byte[512];
            long deadline = Clock.Now + AnswerTimeoutMs * Clock.Millisecond;
            for (long left; (left = deadline - Clock.Now) > 0 && socket.Poll((int)left, SelectMode.SelectRead);)
            {
                IPEndPoint service;
                try
                {
                    service = Resolve(Encoding.ASCII.GetString(answer, 0, socket.Receive(answer)), SharingPort);
                }
                catch (Exception error) when (error is FormatException || error is IOException || error is SocketException)
                {
                    continue; // one answer that makes no sense must not hide the others
                }
                if (!tried.Contains(service)) return service;
                if (chosen == null || tried.IndexOf(service) < tried.IndexOf(chosen)) chosen = service;
            }
            return chosen;
        }

        static IPEndPoint Resolve(string text, int defaultPort)
        {
            string[] pieces = text.Trim().Split(':');
            ushort port = (ushort)defaultPort;
            if (pieces[0] == "" || pieces.Length > 2 || (pieces.Length == 2 && !ushort.TryParse(pieces[1], out port)))
            {
                throw new FormatException($"'{text}' is not HOST or HOST:PORT.");
            }
            IPAddress host;
            if (!IPAddress.TryParse(pieces[0], out host))
            {
                host = Array.Find(Dns.GetHostAddresses(pieces[0]), a => a.AddressFamily == AddressFamily.InterNetwork);
            }
            if (host == null) throw new IOException($"'{pieces[0]}' has no IPv4 address.");
            return new IPEndPoint(host, port);
        }
    }
}
