// Stand-ins for UnityEngine's image encoders. The ffmpeg program writes the files.
using System.Diagnostics;
using System.IO;
using System.Threading;

namespace UnityEngine.Experimental.Rendering
{
    public enum GraphicsFormat { R8G8B8A8_SRGB = 4 }
}

namespace UnityEngine
{
    public static class ImageConversion
    {
        public static int StubOnMainThread;

        public static byte[] EncodeToJPG(this Texture2D tex, int quality) => Jpeg(tex.StubRgba, tex.width, tex.height, quality);
        public static byte[] EncodeToPNG(this Texture2D tex) => Encode(tex.StubRgba, tex.width, tex.height, "png");

        public static byte[] EncodeArrayToJPG(
            System.Array array, Experimental.Rendering.GraphicsFormat format, uint width, uint height, uint rowBytes, int quality)
        {
            return Jpeg((byte[])array, (int)width, (int)height, quality);
        }

        public static byte[] EncodeArrayToPNG(
            System.Array array, Experimental.Rendering.GraphicsFormat format, uint width, uint height, uint rowBytes)
        {
            return Encode((byte[])array, (int)width, (int)height, "png");
        }

        public static Process StubFfmpeg(int width, int height, string output)
        {
            string input = $"-probesize 32 -f rawvideo -pix_fmt rgba -s {width}x{height} -r 30 -i -";
            return Process.Start(new ProcessStartInfo("ffmpeg", $"-v error {input} -filter_threads 1 -vf vflip -threads 1 {output}")
            {
                UseShellExecute = false, RedirectStandardInput = true, RedirectStandardOutput = true,
            });
        }

        static byte[] Jpeg(byte[] rgba, int width, int height, int quality)
        {
            return Encode(rgba, width, height, $"mjpeg -pix_fmt yuvj420p -q:v {(110 - quality) / 8}");
        }

        static byte[] Encode(byte[] rgba, int width, int height, string codec)
        {
            if (!Thread.CurrentThread.IsBackground) StubOnMainThread++;
            using (Process ffmpeg = StubFfmpeg(width, height, $"-c:v {codec} -f image2pipe -"))
            {
                ffmpeg.StandardInput.BaseStream.Write(rgba, 0, rgba.Length);
                ffmpeg.StandardInput.Close();
                var file = new MemoryStream();
                ffmpeg.StandardOutput.BaseStream.CopyTo(file);
                return file.ToArray();
            }
        }
    }
}
