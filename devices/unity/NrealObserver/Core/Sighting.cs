namespace NrealObserver.Core
{
    /// <summary>Where the glasses saw the anchor picture, and which way was up, in the app's world.</summary>
    internal struct Sighting
    {
        public long Time;
        public int Epoch;
        public RigidPose Pose;
        public float UpX, UpY, UpZ;

        public void Write(ByteWriter writer)
        {
            int frame = writer.BeginFrame(MessageId.Sighting);
            writer.U64(Time);
            writer.U16(Epoch);
            Pose.Write(writer);
            writer.Float(UpX);
            writer.Float(UpY);
            writer.Float(UpZ);
            writer.EndFrame(frame);
        }
    }
}
