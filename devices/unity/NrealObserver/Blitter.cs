namespace NrealObserver
{
    using UnityEngine;

    /// <summary>Draws into textures that hold sRGB bytes, and leaves the app's graphics state as it was.</summary>
    internal static class Blitter
    {
        public static bool IsLinear => QualitySettings.activeColorSpace == ColorSpace.Linear;

        /// <summary>In a Linear project it is an sRGB texture, which is also what NRSDK's encoder then expects.</summary>
        public static RenderTexture NewTarget(int width, int height)
        {
            return new RenderTexture(width, height, 0, RenderTextureFormat.ARGB32, RenderTextureReadWrite.Default);
        }

        /// <param name="material">Null for a plain copy.</param>
        public static void Blit(Texture source, RenderTexture target, Material material)
        {
            RenderTexture previous = RenderTexture.active;
            bool wasSrgb = GL.sRGBWrite;
            GL.sRGBWrite = IsLinear;
            try
            {
                if (material == null) Graphics.Blit(source, target);
                else Graphics.Blit(source, target, material);
            }
            finally
            {
                GL.sRGBWrite = wasSrgb;
                RenderTexture.active = previous;
            }
        }
    }
}
