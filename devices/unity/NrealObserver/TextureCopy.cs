namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Reads a texture back through the GPU, which works even if it is compressed or not readable.</summary>
    internal sealed class TextureCopy
    {
        const int MaxSide = 1024, JpegQuality = 92;

        readonly Readback readback;
        readonly bool needsAlpha;

        public TextureCopy(Texture texture, bool needsAlpha)
        {
            this.needsAlpha = needsAlpha;
            readback = new Readback(Mathf.Min(texture.width, MaxSide), Mathf.Min(texture.height, MaxSide));
            try
            {
                Blitter.Blit(texture, readback.Target, null);
                readback.Begin();
            }
            catch
            {
                readback.Dispose();
                throw;
            }
        }

        public Asset Asset { get; } = new Asset();

        /// <returns>False while the GPU has not answered.</returns>
        public bool TryFinish(AssetStore store)
        {
            if (!readback.IsDone) return false;
            using (readback)
            {
                try
                {
                    store.Add(Asset, readback.Compress(needsAlpha ? (int?)null : JpegQuality));
                }
                catch (System.Exception error)
                {
                    Asset.Settle(default(AssetHash), $"could not be copied ({error.Message})");
                }
            }
            return true;
        }
    }
}
