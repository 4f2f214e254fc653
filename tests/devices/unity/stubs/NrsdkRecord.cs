// Stand-ins for NRSDK's video encoder from 1.9.3, with the traps of its source. The ffmpeg program is the native library.
#if STUB_NRSDK_1_9
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Threading;
using UnityEngine;

namespace NRKernal.Record
{
    public class NRVideoCapture
    {
        public enum AudioState { MicAudio, ApplicationAudio, ApplicationAndMicAudio, None }
    }

    public struct CameraParameters
    {
        public float hologramOpacity { get; set; }
        public int frameRate { get; set; }
        public int cameraResolutionWidth { get; set; }
        public int cameraResolutionHeight { get; set; }
        public NRVideoCapture.AudioState audioState { get; set; }
    }

    public class NativeEncodeConfig
    {
        public CameraParameters StubParameters;

        public string outPutPath { get; private set; } = "";
        public void SetOutPutPath(string path) => outPutPath = path;
    }

    public class VideoEncoder
    {
        public NativeEncodeConfig EncodeConfig;
        readonly NativeEncoder mNativeEncoder = NativeEncoder.GetInstance();
        IntPtr m_TexPtr;
        bool m_IsStarted;

        public VideoEncoder() { mNativeEncoder.Register(this); }

        public void Config(CameraParameters param) => EncodeConfig = new NativeEncodeConfig { StubParameters = param };

        public void Start()
        {
            if (m_IsStarted) return;
            mNativeEncoder.SetConfigration(EncodeConfig);
            StubPlayer.RenderThread += () => NativeEncoder.GetInstance().Start();
            m_IsStarted = true;
        }

        public void Commit(RenderTexture rt, ulong timestamp)
        {
            if (!m_IsStarted) return;
            if (m_TexPtr == IntPtr.Zero) m_TexPtr = rt.GetNativeTexturePtr();
            mNativeEncoder.UpdateSurface(m_TexPtr, timestamp);
        }

        public void Stop()
        {
            if (m_IsStarted) mNativeEncoder.Stop();
            m_IsStarted = false;
        }

        public void Release() => mNativeEncoder.UnRegisterAndDestroy(this);
    }

    public class NativeEncoder
    {
        public static bool StubIsMissing;
        public static string StubOutput = ""; // of the stream that is running

        static NativeEncoder gInstance;
        readonly List<VideoEncoder> mActiveEncoders = new List<VideoEncoder>();
        NativeEncodeConfig config;
        StubRtpStream stream;

        public static NativeEncoder GetInstance()
        {
            if (StubIsMissing) throw new DllNotFoundException("libmedia_codec");
            return gInstance = gInstance ?? new NativeEncoder();
        }

        public void Register(VideoEncoder encoder) => mActiveEncoders.Add(encoder);
        public void SetConfigration(NativeEncodeConfig newest) => config = newest;
        public void UpdateSurface(IntPtr texture_id, ulong time_stamp) => stream?.Encode(texture_id);

        public void Start()
        {
            if (StubOutput != "" || Application.platform != RuntimePlatform.Android) return;
            StubOutput = config.outPutPath;
            if (!StubOutput.StartsWith("rtp://127.0.0.1:")) return;
            if (config.StubParameters.audioState != NRVideoCapture.AudioState.None) Console.WriteLine("warning the microphone is sent");
            if (config.StubParameters.hologramOpacity == 0) Console.WriteLine("warning the SDK packs alpha itself");
            stream = new StubRtpStream(config);
        }

        public void Stop()
        {
            stream?.Close();
            stream = null;
            StubOutput = "";
        }

        public void UnRegisterAndDestroy(VideoEncoder encoder)
        {
            mActiveEncoders.Remove(encoder);
            if (mActiveEncoders.Count == 0) gInstance = null;
        }
    }

    // Like a hardware encoder, it works beside the app. It keeps only the newest picture that waits.
    sealed class StubRtpStream
    {
        readonly AutoResetEvent hasChanged = new AutoResetEvent(false);
        readonly byte[] waiting;
        Texture texture;
        volatile bool isClosed;

        public StubRtpStream(NativeEncodeConfig config)
        {
            int width = config.StubParameters.cameraResolutionWidth, height = config.StubParameters.cameraResolutionHeight;
            waiting = new byte[4 * width * height];
            string output = "-pix_fmt yuv420p -c:v libx264 -preset ultrafast -tune zerolatency -crf 16 -g 30 "
                + $"-f rtp -rtpflags skip_rtcp {config.outPutPath}?localaddr=127.0.0.1";
            new Thread(() => Pipe(ImageConversion.StubFfmpeg(width, height, output))) { IsBackground = true }.Start();
        }

        public void Encode(IntPtr pointer)
        {
            if (texture == null || texture.GetNativeTexturePtr() != pointer) texture = Texture.StubAt(pointer);
            if (texture == null || texture.StubRgba.Length != waiting.Length) Console.WriteLine("warning the encoder's texture has changed");
            lock (waiting) texture.StubRgba.CopyTo(waiting, 0);
            hasChanged.Set();
        }

        public void Close()
        {
            isClosed = true;
            hasChanged.Set();
        }

        void Pipe(Process ffmpeg)
        {
            var picture = new byte[waiting.Length];
            while (hasChanged.WaitOne() && !isClosed)
            {
                lock (waiting) waiting.CopyTo(picture, 0);
                ffmpeg.StandardInput.BaseStream.Write(picture, 0, picture.Length);
            }
            ffmpeg.StandardInput.Close();
        }
    }
}
#endif
