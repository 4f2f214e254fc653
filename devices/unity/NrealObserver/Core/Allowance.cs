namespace NrealObserver.Core
{
    using System;

    /// <summary>Lets a short burst through at once, and after that only so many a second.</summary>
    internal sealed class Allowance
    {
        readonly long period, slack;
        long paidUntil;

        public Allowance(int perSecond, int burst)
        {
            period = Clock.Second / perSecond;
            slack = (burst - 1) * period;
        }

        public bool IsSpent(long now) => paidUntil - now > slack;

        public void Spend(long now) => paidUntil = Math.Max(paidUntil, now) + period;
    }
}
