// Stand-ins for UnityEngine's textures. As in Unity, pixels run from the bottom left.
using System.Collections.Generic;
using System.Linq;
using System.Text;

namespace UnityEngine
{
    public enum TextureFormat { RGBA32 = 4 }
    public enum RenderTextureFormat { ARGB32 = 0 }
    public enum RenderTextureReadWrite { Default, Linear, sRGB }

    public class Texture : Object
    {
        internal Color32[] Pixels;

        public int width { get; internal set; }
        public int height { get; internal set; }
    }

    public sealed class Texture2D : Texture
    {
        public Texture2D(int width, int height, TextureFormat textureFormat, bool mipChain)
        {
            this.width = width;
            this.height = height;
        }

        public void SetPixels32(Color32[] colors) => Pixels = colors;
        public void ReadPixels(Rect source, int destX, int destY) => Pixels = RenderTexture.active.Pixels;
    }

    public sealed class RenderTexture : Texture
    {
        public static RenderTexture active { get; set; }

        public static RenderTexture GetTemporary(
            int width, int height, int depthBuffer, RenderTextureFormat format, RenderTextureReadWrite readWrite)
        {
            return new RenderTexture { width = width, height = height };
        }

        public static void ReleaseTemporary(RenderTexture temp) => Destroy(temp);
    }

    public static class Graphics
    {
        public static void Blit(Texture source, RenderTexture dest)
        {
            dest.Pixels = new Color32[dest.width * dest.height];
            for (int i = 0; i < dest.Pixels.Length; i++)
            {
                int x = i % dest.width * source.width / dest.width, y = i / dest.width * source.height / dest.height;
                dest.Pixels[i] = source.Pixels[y * source.width + x];
            }
            RenderTexture.active = dest;
        }
    }

    public static class ImageConversion
    {
        // The service goes by a picture's content, so a PNG can stand in for a JPEG.
        public static byte[] EncodeToJPG(this Texture2D tex, int quality) => EncodeToPNG(tex);

        public static byte[] EncodeToPNG(this Texture2D tex)
        {
            var zlib = new List<byte> { 0x78, 0x01 };
            uint sum = 1, sumOfSums = 0;
            for (int y = tex.height - 1; y >= 0; y--) // one uncompressed block for each row
            {
                var row = new List<byte> { 0 };
                for (int x = 0; x < tex.width; x++)
                {
                    Color32 pixel = tex.Pixels[y * tex.width + x];
                    row.AddRange(new[] { pixel.r, pixel.g, pixel.b, pixel.a });
                }
                int n = row.Count;
                zlib.AddRange(new[] { (byte)(y == 0 ? 1 : 0), (byte)n, (byte)(n >> 8), (byte)~n, (byte)(~n >> 8) });
                zlib.AddRange(row);
                foreach (byte value in row) sumOfSums = (sumOfSums + (sum = (sum + value) % 65521)) % 65521;
            }
            var header = BigEndian((uint)tex.width).Concat(BigEndian((uint)tex.height)).Concat(new byte[] { 8, 6, 0, 0, 0 });
            return new byte[] { 137, 80, 78, 71, 13, 10, 26, 10 }
                .Concat(Chunk("IHDR", header))
                .Concat(Chunk("IDAT", zlib.Concat(BigEndian(sumOfSums << 16 | sum))))
                .Concat(Chunk("IEND", new byte[0]))
                .ToArray();
        }

        static IEnumerable<byte> Chunk(string type, IEnumerable<byte> content)
        {
            byte[] body = Encoding.ASCII.GetBytes(type).Concat(content).ToArray();
            uint crc = uint.MaxValue;
            foreach (byte value in body)
            {
                crc ^= value;
                for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
            }
            return BigEndian((uint)body.Length - 4).Concat(body).Concat(BigEndian(~crc));
        }

        static byte[] BigEndian(uint n) => new[] { (byte)(n >> 24), (byte)(n >> 16), (byte)(n >> 8), (byte)n };
    }
}
