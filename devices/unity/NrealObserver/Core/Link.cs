namespace NrealObserver.Core
{
    using System;
    using System.Net;
    using System.Net.Sockets;
    using System.Threading;

    /// <summary>The thread that finds the service and connects to it, again and again until the app closes.</summary>
    internal sealed class Link
    {
        const int RetryPauseMs = 250;
        const long Loyalty = 3 * Clock.Second; // long enough for the service to restart its relay

        readonly ServiceFinder finder;
        readonly Identity identity;
        readonly Mailroom mailroom;
        readonly Thread thread;

        public Link(ServiceFinder finder, Identity identity, Mailroom mailroom)
        {
            this.finder = finder;
            this.identity = identity;
            this.mailroom = mailroom;
            thread = new Thread(Run) { IsBackground = true, Name = "NrealObserver link" };
            thread.Start();
        }

        public void WaitForEnd(int timeoutMs) => thread.Join(timeoutMs);

        void Run()
        {
            IPEndPoint lastGood = null;
            long loyalUntil = 0;
            for (int attempt = 1; !mailroom.IsClosing; attempt++)
            {
                IPEndPoint service = null;
                Connection connection = null;
                try
                {
                    // The same laptop is tried first: another booth's might answer a discovery sooner.
                    service = lastGood ?? finder.Find();
                    using (var socket = new Socket(service.AddressFamily, SocketType.Stream, ProtocolType.Tcp))
                    {
                        socket.ConnectInTime(service);
                        connection = new Connection(socket, attempt, mailroom);
                        connection.Run(identity);
                    }
                }
                catch (Exception error) // one that left the thread could end the app
                {
                    mailroom.Problem = error.Message;
                    if (connection != null && connection.HasLoggedIn)
                    {
                        lastGood = service;
                        loyalUntil = Clock.Now + Loyalty;
                        finder.MarkGood(service);
                    }
                    else if (Clock.Now > loyalUntil) lastGood = null;
                    Thread.Sleep(RetryPauseMs);
                }
            }
        }
    }
}
