namespace NrealObserver.Core
{
    using System.Diagnostics;

    /// <summary>Steady microseconds that any thread may read, which Unity's and NRSDK's clocks are not.</summary>
    internal static class Clock
    {
        public const long Millisecond = 1000;
        public const long Second = 1000 * Millisecond;

        static readonly long start = Stopwatch.GetTimestamp();
        static readonly double microsecondsPerTick = (double)Second / Stopwatch.Frequency;

        public static long Now => (long)((Stopwatch.GetTimestamp() - start) * microsecondsPerTick);
    }
}
