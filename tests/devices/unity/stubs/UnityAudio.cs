// Stand-ins for UnityEngine's audio.
using System;
using System.Linq;
using System.Threading;

namespace UnityEngine
{
    public sealed class AudioListener : Behaviour { }
    public sealed class AudioSource : Behaviour { }

    public static class AudioSettings
    {
        public delegate void AudioConfigurationChangeHandler(bool deviceWasChanged);
        public static event AudioConfigurationChangeHandler OnAudioConfigurationChanged;

        public static int outputSampleRate { get; private set; } = 48000;

        public static void GetDSPBufferSize(out int bufferLength, out int numBuffers)
        {
            bufferLength = 480;
            numBuffers = 4;
        }

        public static void StubChangeRate(int rate)
        {
            outputSampleRate = rate;
            OnAudioConfigurationChanged?.Invoke(true);
        }

        /// <summary>Gives a block so many times to the scripts beside the active listener, on another thread.</summary>
        /// <returns>The bytes that this allocated on that thread.</returns>
        public static long StubMix(float[] block, int channels, int times)
        {
            Action<float[], int>[] filters = Resources.FindObjectsOfTypeAll<AudioListener>().Where(one => one.isActiveAndEnabled)
                .SelectMany(listener => listener.GetComponents<MonoBehaviour>())
                .Select(script => (Action<float[], int>)script.Method("OnAudioFilterRead")?.CreateDelegate(typeof(Action<float[], int>), script))
                .ToArray();
            long allocated = 0;
            var thread = new Thread(() =>
            {
                long before = GC.GetAllocatedBytesForCurrentThread();
                for (int i = 0; i < times * filters.Length; i++) filters[i % filters.Length]?.Invoke(block, channels);
                allocated = GC.GetAllocatedBytesForCurrentThread() - before;
            });
            thread.Start();
            thread.Join();
            return allocated;
        }
    }
}
