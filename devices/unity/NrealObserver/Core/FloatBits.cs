namespace NrealObserver.Core
{
    using System.Runtime.InteropServices;

    /// <summary>A float and its bits. BitConverter.GetBytes allocates, and pointers need a project setting.</summary>
    [StructLayout(LayoutKind.Explicit)]
    internal struct FloatBits
    {
        [FieldOffset(0)] public float Value;
        [FieldOffset(0)] public uint Bits;
    }
}
