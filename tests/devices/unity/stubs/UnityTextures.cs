// Stand-ins for UnityEngine's textures, and for reading them back. As in Unity, pixels run from the bottom left.
using System;
using System.Collections.Generic;
using Unity.Collections;

namespace UnityEngine
{
    public enum TextureFormat { RGBA32 = 4 }
    public enum RenderTextureFormat { ARGB32 = 0, Depth = 1, ARGBHalf = 2 }
    public enum RenderTextureReadWrite { Default, Linear, sRGB }
    public enum FilterMode { Point, Bilinear }
    public enum TextureWrapMode { Repeat, Clamp, Mirror, MirrorOnce }
    public enum ColorSpace { Gamma, Linear }

    public static class QualitySettings { public static ColorSpace activeColorSpace { get; set; } }
    public static class GL { public static bool sRGBWrite { get; set; } }

    public static class SystemInfo
    {
        public static bool supportsAsyncGPUReadback { get; set; } = true;
        public static bool SupportsRenderTextureFormat(RenderTextureFormat format) => true;
    }

    public class Texture : Object
    {
        public byte[] StubRgba;

        public int width { get; internal set; }
        public int height { get; internal set; }
        public uint updateCount { get; internal set; }
        public FilterMode filterMode { get; set; } = FilterMode.Bilinear;
        public TextureWrapMode wrapModeU { get; set; }
        public TextureWrapMode wrapModeV { get; set; }
        public IntPtr GetNativeTexturePtr() => (IntPtr)GetHashCode();
        public static Texture StubAt(IntPtr pointer) => (Texture)Living.Find(one => one.GetHashCode() == (int)pointer);
    }

    public sealed class Texture2D : Texture
    {
        public static int StubStalls; // how often the main thread has waited for the GPU

        public Texture2D(int width, int height, TextureFormat textureFormat, bool mipChain)
        {
            this.width = width;
            this.height = height;
            mipmapCount = mipChain ? 1 + (int)Math.Log(Math.Max(width, height), 2) : 1;
            StubRgba = new byte[4 * width * height];
        }

        public int mipmapCount { get; }
        public void Apply() => updateCount++;
        public NativeArray<T> GetRawTextureData<T>() where T : struct => new NativeArray<T>(Alive(StubRgba) as T[]);

        public void SetPixels32(Color32[] colors)
        {
            for (int i = 0; i < colors.Length; i++) new[] { colors[i].r, colors[i].g, colors[i].b, colors[i].a }.CopyTo(StubRgba, 4 * i);
        }

        public void ReadPixels(Rect source, int destX, int destY, bool recalculateMipMaps)
        {
            StubStalls++;
            RenderTexture.active.StubRgba.CopyTo(StubRgba, 0);
        }
    }

    public struct RenderBuffer { internal RenderTexture Owner; }

    public sealed class RenderTexture : Texture
    {
        internal float[] Rgba, Depths; // as a camera left them
        internal StubArea Drawn; // all else is as it was cleared, which saves the tests most of their time
        internal Color Cleared;

        public RenderTexture(int width, int height, int depth, RenderTextureFormat format, RenderTextureReadWrite readWrite)
        {
            this.width = width;
            this.height = height;
            this.format = format;
            sRGB = QualitySettings.activeColorSpace == ColorSpace.Linear && format == RenderTextureFormat.ARGB32
                && readWrite != RenderTextureReadWrite.Linear;
            if (format == RenderTextureFormat.ARGB32) StubRgba = new byte[4 * width * height];
            if (depth > 0) Depths = new float[width * height];
        }

        public static RenderTexture active { get; set; }
        public RenderTextureFormat format { get; }
        public bool sRGB { get; }
        public RenderBuffer colorBuffer => new RenderBuffer { Owner = Alive(this) };
        public RenderBuffer depthBuffer => colorBuffer;
        public bool IsCreated() => true;
        public bool Create() => true;
    }

    public static class Graphics
    {
        public static void Blit(Texture source, RenderTexture dest)
        {
            for (int i = 0; i < dest.width * dest.height; i++)
            {
                int x = i % dest.width * source.width / dest.width, y = i / dest.width * source.height / dest.height;
                Buffer.BlockCopy(source.StubRgba, 4 * (y * source.width + x), dest.StubRgba, 4 * i, 4);
            }
            RenderTexture.active = dest;
        }

        public static void Blit(Texture source, RenderTexture dest, Material mat)
        {
            StubPackShader.Run((RenderTexture)source, dest, mat);
            RenderTexture.active = dest;
        }
    }
}

namespace Unity.Collections
{
    public struct NativeArray<T> where T : struct
    {
        readonly T[] items;

        internal NativeArray(T[] items) { this.items = items; }

        public void CopyTo(T[] array)
        {
            if (array.Length != items.Length) throw new ArgumentException("The lengths differ.");
            items.CopyTo(array, 0);
        }
    }
}

namespace UnityEngine.Rendering
{
    public struct AsyncGPUReadbackRequest
    {
        internal byte[] Data;

        public bool hasError => Data == null;
        public NativeArray<T> GetData<T>() where T : struct => new NativeArray<T>(Data as T[]);
    }

    public static class AsyncGPUReadback
    {
        public static bool StubFails; // as on OpenGL ES up to Unity 2020
        public static int StubRequests;
        static readonly Queue<Tuple<int, Action>> pending = new Queue<Tuple<int, Action>>();

        public static void Request(Texture src, int mipIndex, TextureFormat dstFormat, Action<AsyncGPUReadbackRequest> callback)
        {
            StubRequests++;
            var request = new AsyncGPUReadbackRequest { Data = StubFails ? null : (byte[])src.StubRgba.Clone() };
            pending.Enqueue(Tuple.Create<int, Action>(Time.frameCount + 2, () => callback(request)));
        }

        internal static void Deliver()
        {
            while (pending.Count > 0 && pending.Peek().Item1 <= Time.frameCount) pending.Dequeue().Item2();
        }
    }
}
