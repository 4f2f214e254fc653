namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Packs a layer's colour, alpha, depth and number into one picture that has no alpha channel.</summary>
    internal sealed class FramePacker : IDisposable
    {
        public const string ShaderFile = "NrealObserverPack";

        readonly int depthId = Shader.PropertyToID("_DepthTex"), stampId = Shader.PropertyToID("_Stamp");
        readonly int cameraId = Shader.PropertyToID("_Camera"), layoutId = Shader.PropertyToID("_Layout");
        readonly Material material;

        public FramePacker(Shader shader)
        {
            material = new Material(shader);
        }

        public static int PackedHeightOf(int width) => ViewBudget.HeightOf(width) * 9 / 4;

        /// <summary>The target may be larger than what the camera drew, which is then stretched.</summary>
        public void Pack(ViewCamera camera, LayerHeader layer, RenderTexture target)
        {
            float hasDepth = camera.Depth != null ? 1 : 0, isLinear = Blitter.IsLinear ? 1 : 0;
            material.SetTexture(depthId, camera.Depth);
            material.SetVector(cameraId, new Vector4(camera.Near, camera.Far, ViewCamera.ClearAlpha, hasDepth));
            material.SetVector(layoutId, new Vector4(target.width, ViewBudget.HeightOf(target.width), isLinear, 0));
            material.SetVector(stampId, new Vector4(layer.Number >> 16, layer.Number & 0xFFFF, layer.NumberCrc(), 0));
            Blitter.Blit(camera.Color, target, material);
        }

        public void Dispose() => UnityEngine.Object.Destroy(material);
    }
}
