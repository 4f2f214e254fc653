namespace NrealObserver.Core
{
    using System;

    /// <summary>Caps the average rate, with enough slack that jittery frames at that very rate all pass.</summary>
    internal sealed class RateCap
    {
        readonly long period;
        long due = long.MinValue;

        public RateCap(int perSecond)
        {
            PerSecond = perSecond;
            period = Clock.Second / perSecond;
        }

        public int PerSecond { get; }

        public bool Admit(long now)
        {
            if (now < due) return false;
            due = Math.Max(due + period, now + period / 4);
            return true;
        }
    }
}
