namespace NrealObserver
{
    using System;
    using NrealObserver.Core;

    /// <summary>
    /// When the wearer will see the present frame, which is the moment that NRSDK poses the head and hands for.
    /// </summary>
    internal sealed class DisplayClock
    {
        const long UsualLead = 40 * Clock.Millisecond; // XREAL's figure, for an SDK that does not tell

        long lead = UsualLead, last;

        /// <summary>Call it once in a frame. Each time is later than the one before.</summary>
        public long Read()
        {
            try
            {
                lead = MeasuredLead() ?? lead;
            }
            catch (Exception error)
            {
                Faults.Report(error);
            }
            return last = Math.Max(Clock.Now + lead, last + Clock.Millisecond);
        }

        static long? MeasuredLead()
        {
#if NREAL_OBSERVER_NRSDK_1_9
            const long LongestLead = 250 * Clock.Millisecond; // beyond it, the pose is stale or the clock is the emulator's
            if (NRKernal.NRFrame.SessionStatus != NRKernal.SessionState.Running) return null;
            ulong nowNs = NRKernal.NRSessionManager.Instance.TrackingSubSystem.GetHMDTimeNanos();
            long measured = unchecked((long)(NRKernal.NRFrame.CurrentPoseTimeStamp - nowNs)) / 1000;
            if (nowNs != 0 && Math.Abs(measured) <= LongestLead) return measured;
#endif
            return null;
        }
    }
}
