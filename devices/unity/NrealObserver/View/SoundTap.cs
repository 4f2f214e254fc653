namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>
    /// Beside the AudioListener, it is given the app's whole mix. It changes nothing of what the wearer hears.
    /// </summary>
    [AddComponentMenu("")] // the Observer adds it
    internal sealed class SoundTap : MonoBehaviour
    {
        const int MinRate = 8000, MaxRate = 96000;

        volatile SoundEncoder encoder;

        public ViewLink Link { get; set; }

        void OnEnable()
        {
            Configure(false);
            AudioSettings.OnAudioConfigurationChanged += Configure;
        }

        void OnDisable() => AudioSettings.OnAudioConfigurationChanged -= Configure;

        void Configure(bool hasDeviceChanged)
        {
            int rate = AudioSettings.outputSampleRate, blockSamples, blocks;
            AudioSettings.GetDSPBufferSize(out blockSamples, out blocks);
            bool isSendable = rate >= MinRate && rate <= MaxRate;
            // A block that is mixed now plays after the others in Unity's ring.
            encoder = isSendable ? new SoundEncoder(rate, Clock.Second * blockSamples * (blocks - 1) / rate) : null;
        }

        // Unity calls this on its audio thread.
        void OnAudioFilterRead(float[] data, int channels)
        {
            SoundEncoder current = encoder;
            if (current != null) Link?.Connection?.QueueSound(current.Encode(Clock.Now, data, channels));
        }
    }
}
