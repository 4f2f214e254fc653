namespace NrealObserver.Core
{
    using System;

    /// <summary>
    /// Chooses the largest size and rate of layers that leave the wearer their frame rate. The GPU works behind the
    /// main thread, so its share shows only in whole frames: the test is how long they take with and without layers.
    /// </summary>
    internal sealed class ViewBudget
    {
        const double DisplayFrameMs = 1000.0 / 60, Tolerance = 1.05;
        const double WindowMs = 1000, ProbeMs = 150;
        const int MinFrames = 4, FramesInFlight = 2;
        const int MinPatience = 5, MaxPatience = 80, ProbeEvery = 30; // in windows
        const int SmallestSizeLevel = 2, PausedLevel = 4;

        public const int MaxWidth = 1280;
        static readonly int[] widths = { MaxWidth, 960, 640, 640, 640 };
        static readonly int[] rates = { 30, 30, 30, 15, 0 };

        FrameTimes all, withLayer, withoutLayer, probe;
        int level, skipped, framesSinceLayer = FramesInFlight;
        int goodWindows, windowsSinceProbe, patience = MinPatience;
        double workMs, baselineMs = DisplayFrameMs; // the baseline is the app's frame time with no layers
        bool hasDrawn, isProbing, isOnTrial;

        public int Rate => rates[level];
        public bool IsPaused => level == PausedLevel;
        public bool MayDraw => !IsPaused && !isProbing;
        public double FrameMs { get; private set; }

        /// <summary>How much longer a frame takes when it draws a layer.</summary>
        public double CostMs { get; private set; }

        double AllowedMs => Tolerance * Math.Max(baselineMs, DisplayFrameMs);

        public static int HeightOf(int width) => width * 3 / 5;

        /// <summary>The smallest size that covers the useful width, if the app can afford it.</summary>
        public int WidthFor(int usefulWidth)
        {
            int size = Math.Min(level, SmallestSizeLevel);
            while (size < SmallestSizeLevel && widths[size + 1] >= usefulWidth) size++;
            return widths[size];
        }

        public void OnLayerDrawn() => hasDrawn = true;

        /// <summary>A request was passed over, as the layers before it were still being compressed or sent.</summary>
        public void OnLayerSkipped() => skipped++;

        public void OnWork(long microseconds) => workMs += (double)microseconds / Clock.Millisecond;

        /// <summary>Call it at each frame, with the length of the one before.</summary>
        public void OnFrame(double frameMs)
        {
            bool hadLayer = hasDrawn;
            hasDrawn = false;
            framesSinceLayer = hadLayer ? 0 : Math.Min(framesSinceLayer + 1, FramesInFlight);
            if (isProbing)
            {
                if (framesSinceLayer == FramesInFlight) probe.Add(frameMs);
                if (probe.TotalMs >= ProbeMs && probe.Count >= MinFrames) EndProbe();
                return;
            }
            all.Add(frameMs);
            if (hadLayer) withLayer.Add(frameMs);
            else withoutLayer.Add(frameMs);
            if (FrameMs == 0) FrameMs = frameMs;
            if (all.TotalMs >= WindowMs && all.Count >= MinFrames) EndWindow();
        }

        void EndWindow()
        {
            FrameMs = all.MeanMs;
            windowsSinceProbe++;
            if (withLayer.Count == 0)
            {
                baselineMs = FrameMs;
                windowsSinceProbe = 0;
                if (IsPaused) CountGoodWindow();
            }
            else
            {
                double addedMs = withoutLayer.Count == 0 ? 0 : Math.Max(0, withLayer.MeanMs - withoutLayer.MeanMs);
                CostMs = Math.Max(addedMs, workMs / withLayer.Count);
                baselineMs = Math.Min(baselineMs, FrameMs - addedMs * withLayer.Count / all.Count);
                Judge();
            }
            all = withLayer = withoutLayer = probe = default(FrameTimes);
            workMs = skipped = 0;
        }

        // A slow app may be slow by itself, and may have become faster since. A short pause of the layers tells.
        void Judge()
        {
            bool isBaselineOld = FrameMs > Tolerance * DisplayFrameMs && windowsSinceProbe >= ProbeEvery;
            bool isCongested = skipped > withLayer.Count / 2;
            if (FrameMs > AllowedMs || isBaselineOld) isProbing = true;
            else if (!isCongested) CountGoodWindow();
            else if (level < SmallestSizeLevel) StepDown();
        }

        void EndProbe()
        {
            isProbing = false;
            baselineMs = probe.MeanMs;
            windowsSinceProbe = 0;
            if (FrameMs > AllowedMs) StepDown();
        }

        void StepDown()
        {
            // Each try of a level that is too much costs the wearer a second of slow frames, so tries become rarer.
            if (isOnTrial) patience = Math.Min(2 * patience, MaxPatience);
            isOnTrial = false;
            goodWindows = 0;
            level++;
        }

        void CountGoodWindow()
        {
            goodWindows++;
            if (isOnTrial && goodWindows >= MinPatience)
            {
                isOnTrial = false;
                patience = MinPatience;
            }
            if (level == 0 || goodWindows < patience) return;
            isOnTrial = true;
            goodWindows = 0;
            level--;
        }
    }
}
