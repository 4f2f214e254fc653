namespace NrealObserver
{
    using UnityEngine;

    /// <summary>Reads a texture back through the GPU, which works even if it is compressed or not readable.</summary>
    internal static class TextureCopy
    {
        const int MaxSide = 1024; // the read-back and the encoding both hold up the main thread
        const int JpegQuality = 92;

        public static byte[] Encode(Texture texture, bool needsAlpha)
        {
            int width = Mathf.Min(texture.width, MaxSide), height = Mathf.Min(texture.height, MaxSide);
            RenderTexture previous = RenderTexture.active;
            RenderTexture target = RenderTexture.GetTemporary(
                width, height, 0, RenderTextureFormat.ARGB32, RenderTextureReadWrite.sRGB);
            var pixels = new Texture2D(width, height, TextureFormat.RGBA32, false);
            try
            {
                Graphics.Blit(texture, target);
                RenderTexture.active = target;
                pixels.ReadPixels(new Rect(0, 0, width, height), 0, 0);
                return needsAlpha ? pixels.EncodeToPNG() : pixels.EncodeToJPG(JpegQuality);
            }
            finally
            {
                RenderTexture.active = previous;
                RenderTexture.ReleaseTemporary(target);
                Object.Destroy(pixels);
            }
        }
    }
}
