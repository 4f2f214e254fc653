namespace NrealObserver.Core
{
    using System;

    /// <summary>The state that rides with each pose. Bits 16 to 31 are the app's own.</summary>
    [Flags]
    internal enum SampleFlags : uint
    {
        None = 0,
        Visible = 1 << 0,
        Grabbed = 1 << 1,
        TrackingLost = 1 << 2,
        Teleported = 1 << 3,
        Trigger = 1 << 4,
        App = 1 << 5,
        Home = 1 << 6,
        Grip = 1 << 7,
        Touchpad = 1 << 8,
        Pinching = 1 << 9,
        PutOn = 1 << 10,
        PutOff = 1 << 11,
    }

    [Flags]
    internal enum MaterialFlags : byte
    {
        None = 0,
        Unlit = 1,
        Blended = 2,
        CutOut = 4,
        DoubleSided = 8,
        Additive = 16,
        BlackIsClear = 32,
        ClampU = 64,
        ClampV = 128,
    }
}
