namespace NrealObserver
{
    using System;
    using UnityEngine;
#if UNITY_2019_3_OR_NEWER
    using UnityEngine.Experimental.Rendering;
    using UnityEngine.Rendering;
#endif

    /// <summary>
    /// Fetches a picture from the GPU and compresses it, with as little of the main thread as this Unity allows.
    /// </summary>
    internal sealed class Readback : IDisposable
    {
        readonly int width, height;
        Texture2D texture;

        public Readback(int width, int height)
        {
            this.width = width;
            this.height = height;
            Target = Blitter.NewTarget(width, height);
        }

        /// <summary>Draw into this, and leave it alone from Begin until IsDone.</summary>
        public RenderTexture Target { get; }

        public bool IsDone { get; private set; }

#if UNITY_2019_3_OR_NEWER
        static bool hasAsyncFailed; // on OpenGL ES, some versions claim to support it and fail every request

        byte[] pixels;

        public void Begin()
        {
            IsDone = false;
            pixels = pixels ?? new byte[4 * width * height];
            if (hasAsyncFailed || !SystemInfo.supportsAsyncGPUReadback) ReadNow();
            else AsyncGPUReadback.Request(Target, 0, TextureFormat.RGBA32, OnRead);
        }

        /// <returns>A function that any thread may call before the next Begin, and that gives the file.</returns>
        public Func<byte[]> Compress(int? jpegQuality)
        {
            const GraphicsFormat Format = GraphicsFormat.R8G8B8A8_SRGB;
            return () => jpegQuality.HasValue
                ? ImageConversion.EncodeArrayToJPG(pixels, Format, (uint)width, (uint)height, 0, jpegQuality.Value)
                : ImageConversion.EncodeArrayToPNG(pixels, Format, (uint)width, (uint)height, 0);
        }

        void OnRead(AsyncGPUReadbackRequest request)
        {
            if (Target == null) return; // it was disposed of
            hasAsyncFailed |= request.hasError;
            if (request.hasError) ReadNow();
            else request.GetData<byte>().CopyTo(pixels);
            IsDone = true;
        }

        void ReadNow()
        {
            ReadPixels();
            texture.GetRawTextureData<byte>().CopyTo(pixels);
        }
#else
        public void Begin() => ReadPixels();

        /// <returns>A function that any thread may call, and that gives the file.</returns>
        public Func<byte[]> Compress(int? jpegQuality)
        {
            byte[] file = jpegQuality.HasValue ? texture.EncodeToJPG(jpegQuality.Value) : texture.EncodeToPNG();
            return () => file;
        }
#endif

        public void Dispose()
        {
            UnityEngine.Object.Destroy(Target);
            if (texture != null) UnityEngine.Object.Destroy(texture);
        }

        void ReadPixels()
        {
            if (texture == null) texture = new Texture2D(width, height, TextureFormat.RGBA32, false);
            RenderTexture previous = RenderTexture.active;
            RenderTexture.active = Target;
            texture.ReadPixels(new Rect(0, 0, width, height), 0, 0, false);
            RenderTexture.active = previous;
            IsDone = true;
        }
    }
}
