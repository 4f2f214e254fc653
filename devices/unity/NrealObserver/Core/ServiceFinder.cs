namespace NrealObserver.Core
{
    using System;
    using System.IO;
    using System.Net;
    using System.Net.Sockets;
    using System.Text;

    /// <summary>Turns a typed address, or else Sharing's discovery, into an endpoint. It blocks.</summary>
    internal sealed class ServiceFinder
    {
        const int SharingPort = 1024, DiscoveryPort = 1989;
        const int AnswerTimeoutMs = 1000;

        readonly string address, discoveryAddress;

        /// <param name="address">HOST or HOST:PORT of the service, or blank to discover it.</param>
        /// <param name="discoveryAddress">HOST or HOST:PORT to which the discovery datagram goes.</param>
        public ServiceFinder(string address, string discoveryAddress)
        {
            this.address = address;
            this.discoveryAddress = discoveryAddress ?? "";
        }

        public IPEndPoint Find() => string.IsNullOrWhiteSpace(address) ? Discover() : Resolve(address, SharingPort);

        IPEndPoint Discover()
        {
            IPEndPoint target = Resolve(discoveryAddress, DiscoveryPort);
            using (var socket = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp))
            {
                if (IPAddress.IsLoopback(target.Address)) socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
                else socket.EnableBroadcast = true;
                socket.SendTo(Encoding.ASCII.GetBytes("RequestForServerIP"), target);
                if (!socket.Poll(AnswerTimeoutMs * 1000, SelectMode.SelectRead))
                {
                    throw new IOException($"Nothing answered the discovery datagram to {target}.");
                }
                var answer = new byte[512];
                return Resolve(Encoding.ASCII.GetString(answer, 0, socket.Receive(answer)), SharingPort);
            }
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
