namespace NrealObserver.Core
{
    using System;

    /// <summary>Turns the mixer's blocks into Sound messages. For the audio thread, so it allocates nothing.</summary>
    internal sealed class SoundEncoder
    {
        const int MaxBlockSamples = 4096; // Unity's largest DSP buffer
        const long LongestJitter = 150 * Clock.Millisecond;
        const double Smoothing = 0.01;

        readonly ByteWriter message = new ByteWriter(32 + 4 * MaxBlockSamples);
        readonly int rate;
        readonly long latency;
        double nextBlockDue = double.NegativeInfinity;

        /// <param name="latency">The time from the mixing of a block until it is heard.</param>
        public SoundEncoder(int rate, long latency)
        {
            this.rate = rate;
            this.latency = latency;
        }

        /// <returns>The message, valid until the next call.</returns>
        public ByteWriter Encode(long now, float[] samples, int channels)
        {
            // Blocks are mixed in bursts but played evenly, so their times follow the count of samples.
            double error = now - nextBlockDue;
            double mixed = Math.Abs(error) > LongestJitter ? now : nextBlockDue + Smoothing * error;
            nextBlockDue = mixed + (double)Clock.Second * (samples.Length / channels) / rate;

            message.BeginMessage(ViewKind.Sound);
            message.U64((long)mixed + latency);
            message.U32(rate);
            message.U8(Math.Min(channels, 2));
            for (int at = 0; at + channels <= samples.Length; at += channels)
            {
                float surround = 0;
                for (int channel = 2; channel < channels; channel++) surround += samples[at + channel] / 2;
                message.U16(Quantize(samples[at] + surround));
                if (channels > 1) message.U16(Quantize(samples[at + 1] + surround));
            }
            message.EndMessage();
            return message;
        }

        static int Quantize(float sample)
        {
            return float.IsNaN(sample) ? 0 : (int)Math.Round(short.MaxValue * Math.Max(-1, Math.Min(1, sample)));
        }
    }
}
