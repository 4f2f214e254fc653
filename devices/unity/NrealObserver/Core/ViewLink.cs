namespace NrealObserver.Core
{
    using System;
    using System.Net.Sockets;
    using System.Threading;

    /// <summary>
    /// Answers the service's offers with a view connection, on a thread of its own. Any thread may call it.
    /// </summary>
    internal sealed class ViewLink
    {
        readonly object gate = new object();
        volatile ViewConnection connection;
        volatile string problem;
        ViewOffer inUse; // null while no thread runs
        bool isEnabled;

        /// <summary>The open connection, or null.</summary>
        public ViewConnection Connection
        {
            get
            {
                ViewConnection current = connection;
                return current != null && current.IsOpen ? current : null;
            }
        }

        /// <summary>Why the last attempt could not reach the service, or null.</summary>
        public string Problem => problem;

        /// <summary>While it is not enabled, it has no connection and ignores offers.</summary>
        public void SetEnabled(bool value)
        {
            lock (gate)
            {
                isEnabled = value;
                if (!value) Abandon();
            }
        }

        /// <summary>Offers come every second, so an attempt that fails needs no retry of its own.</summary>
        public void OnOffer(ViewOffer offer)
        {
            lock (gate)
            {
                if (!isEnabled || (inUse != null && inUse.SameAs(offer))) return;
                Abandon();
                inUse = offer;
                new Thread(() => Run(offer)) { IsBackground = true, Name = "NrealObserver view" }.Start();
            }
        }

        void Abandon()
        {
            connection?.Close();
            connection = null;
            inUse = null;
            problem = null;
        }

        void Run(ViewOffer offer)
        {
            string failure = $"App view cannot reach the laptop at {offer.EndPoint}. Allow that TCP port in its firewall.";
            try
            {
                using (var socket = new Socket(offer.EndPoint.AddressFamily, SocketType.Stream, ProtocolType.Tcp))
                {
                    socket.ConnectInTime(offer.EndPoint);
                    failure = null;
                    var opening = new ViewConnection(socket);
                    lock (gate)
                    {
                        if (inUse != offer) return;
                        connection = opening;
                        problem = null;
                    }
                    opening.Run(offer);
                }
            }
            catch (Exception) // one that left the thread could end the app
            {
                lock (gate)
                {
                    if (inUse != offer) return;
                    Abandon();
                    problem = failure;
                }
            }
        }
    }
}
