namespace NrealObserver.Core
{
    using System;
    using System.IO;
    using System.Net;
    using System.Net.Sockets;

    /// <summary>What the Sharing connection and the view connection both do with a TCP socket.</summary>
    internal static class Sockets
    {
        public const int SilenceTimeoutMs = 3000;
        const int ConnectTimeoutMs = 2000;

        public static void ConnectInTime(this Socket socket, IPEndPoint service)
        {
            IAsyncResult connecting = socket.BeginConnect(service, null, null);
            if (!connecting.AsyncWaitHandle.WaitOne(ConnectTimeoutMs))
            {
                throw new IOException($"{service} did not answer.");
            }
            socket.EndConnect(connecting);
            socket.NoDelay = true;
            socket.SendTimeout = socket.ReceiveTimeout = SilenceTimeoutMs;
        }

        public static void SendAll(this Socket socket, ByteWriter bytes)
        {
            for (int sent = 0; sent < bytes.Length;)
            {
                sent += socket.Send(bytes.Bytes, sent, bytes.Length - sent, SocketFlags.None);
            }
        }

        public static void ShutDown(this Socket socket, SocketShutdown how)
        {
            try
            {
                socket.Shutdown(how);
            }
            catch (Exception error) when (error is SocketException || error is ObjectDisposedException)
            {
                // It is down already.
            }
        }
    }
}
