#if NREAL_OBSERVER_NRSDK_1_9
namespace NrealObserver
{
    using System.Collections;
    using System.Reflection;
    using NRKernal.Record;
    using UnityEngine;

    /// <summary>
    /// One RTP stream from NRSDK's hardware encoder. There is only one encoder, and the app has first claim to it.
    /// </summary>
    internal sealed class SdkEncoder
    {
        const int FrameRate = 30;
        const BindingFlags Private = BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance;

        // The SDK has no public way to tell who is using its encoder.
        static readonly FieldInfo instanceField = typeof(NativeEncoder).GetField("gInstance", Private);
        static readonly FieldInfo usersField = typeof(NativeEncoder).GetField("mActiveEncoders", Private);
        static readonly FieldInfo isStartedField = typeof(VideoEncoder).GetField("m_IsStarted", Private);

        VideoEncoder encoder;

        /// <summary>In the editor, the SDK's calls do nothing and report no error.</summary>
        public bool Exists =>
            Application.platform == RuntimePlatform.Android && instanceField != null && usersField != null;

        public bool IsWantedByApp => (Users?.Count ?? 0) > (encoder == null ? 0 : 1);

        static IList Users
        {
            get
            {
                object instance = instanceField.GetValue(null);
                return instance == null ? null : (IList)usersField.GetValue(instance);
            }
        }

        public void Start(RenderTexture texture, string url)
        {
            encoder = new VideoEncoder();
            encoder.Config(new CameraParameters
            {
                cameraResolutionWidth = texture.width,
                cameraResolutionHeight = texture.height,
                frameRate = FrameRate,
                hologramOpacity = 1, // 0 would turn on the SDK's own packing of alpha
                audioState = NRVideoCapture.AudioState.None, // the default sends the microphone
            });
            encoder.EncodeConfig.SetOutPutPath(url);
            encoder.Start();
        }

        public void Commit(RenderTexture texture, long time) => encoder.Commit(texture, (ulong)time * 1000);

        public void Stop()
        {
            VideoEncoder stopping = encoder;
            encoder = null;
            if (stopping == null) return;
            try
            {
                stopping.Stop();
            }
            finally
            {
                stopping.Release();
            }
            RestartAppsStream();
        }

        // If the app started its stream while ours ran, the SDK refused that without telling it.
        static void RestartAppsStream()
        {
            foreach (object user in Users ?? new object[0])
            {
                var video = user as VideoEncoder;
                if (video == null || !Equals(isStartedField?.GetValue(video), true)) continue;
                video.Stop();
                video.Start();
            }
        }
    }
}
#else
namespace NrealObserver
{
    using System;
    using UnityEngine;

    /// <summary>Older SDKs have no encoder that is known to send RTP.</summary>
    internal sealed class SdkEncoder
    {
        public bool Exists => false;
        public bool IsWantedByApp => false;

        public void Start(RenderTexture texture, string url) { throw new NotSupportedException(); }
        public void Commit(RenderTexture texture, long time) { throw new NotSupportedException(); }
        public void Stop() { }
    }
}
#endif
