namespace NrealObserver.Core
{
    using System;

    /// <summary>
    /// The mean length of some frames, without the longest, as one hitch says nothing about a steady cost.
    /// </summary>
    internal struct FrameTimes
    {
        double longestMs;

        public int Count { get; private set; }
        public double TotalMs { get; private set; }
        public double MeanMs => Count < 2 ? TotalMs : (TotalMs - longestMs) / (Count - 1);

        public void Add(double frameMs)
        {
            Count++;
            TotalMs += frameMs;
            longestMs = Math.Max(longestMs, frameMs);
        }
    }
}
