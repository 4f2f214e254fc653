namespace NrealObserver.Core
{
    using System;
    using System.Text.RegularExpressions;

    /// <summary>Who this is: the same on every connection of one run.</summary>
    internal sealed class Identity
    {
        const int ExtensionVersion = 1;

        readonly long run;

        public Identity(string deviceId) : this(deviceId, BitConverter.ToInt64(Guid.NewGuid().ToByteArray(), 8))
        {
        }

        public Identity(string deviceId, long run)
        {
            DeviceId = deviceId;
            this.run = run;
        }

        public string DeviceId { get; }

        /// <summary>The pairing key in hex, or blank to trust any service.</summary>
        public string Key { get; set; } = "";

        public string SharingGuid { get; } = Guid.NewGuid().ToString();

        public static string NewDeviceId() => "light-" + Guid.NewGuid().ToString("N").Substring(0, 6);

        public static bool IsDeviceId(string text) => Regex.IsMatch(text, @"\A[A-Za-z0-9_-]{1,36}\z");

        public void WriteHelloAndLogin(ByteWriter writer)
        {
            WriteHello(writer);
            WriteLogin(writer);
        }

        public void WriteHello(ByteWriter writer)
        {
            int hello = writer.BeginFrame(MessageId.Hello);
            writer.U16(ExtensionVersion);
            writer.U64(run);
            writer.Str8(DeviceId);
            writer.EndFrame(hello);
        }

        public void WriteLogin(ByteWriter writer)
        {
            int login = writer.BeginFrame(MessageId.Login);
            Protobuf.WriteField(writer, 1, SharingGuid);
            writer.EndFrame(login);
        }
    }
}
