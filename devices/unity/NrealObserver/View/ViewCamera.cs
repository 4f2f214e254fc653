namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;
    using UnityEngine.Rendering;
    using Object = UnityEngine.Object;

    /// <summary>
    /// The second camera, which draws the app from a spectator's place. Shaders disagree on what to add to alpha, but
    /// they scale the alpha behind them as they scale the colour. So alpha is cleared to a value that dwarfs what any
    /// of them adds, and the share of it that is left is how much of the real world shows through.
    /// </summary>
    internal sealed class ViewCamera : IDisposable
    {
        public const float ClearAlpha = 1024;
        const RenderTextureFormat ColorFormat = RenderTextureFormat.ARGBHalf;
        const float SpectatorNear = 0.1f, DefaultFar = 1000; // metres

        readonly Camera camera;
        readonly Dictionary<int, RenderTexture[]> targets = new Dictionary<int, RenderTexture[]>(); // by width

        public ViewCamera()
        {
            var owner = new GameObject("NrealObserver View");
            Object.DontDestroyOnLoad(owner);
            camera = owner.AddComponent<Camera>();
            camera.enabled = false; // it draws only when it is told to
            camera.clearFlags = CameraClearFlags.SolidColor;
            camera.backgroundColor = new Color(0, 0, 0, ClearAlpha);
            camera.renderingPath = RenderingPath.Forward;
            camera.allowHDR = camera.allowMSAA = false;
            if (IsBuiltInPipeline) camera.stereoTargetEye = StereoTargetEyeMask.None;
        }

        public static bool IsSupported => SystemInfo.SupportsRenderTextureFormat(ColorFormat);

        public RenderTexture Color { get; private set; }

        /// <summary>Null with a scriptable pipeline, which keeps its depth buffer to itself.</summary>
        public RenderTexture Depth { get; private set; }

        public float Near => camera.nearClipPlane;
        public float Far => camera.farClipPlane;

#if UNITY_2019_3_OR_NEWER
        static bool IsBuiltInPipeline => GraphicsSettings.currentRenderPipeline == null;
#else
        static bool IsBuiltInPipeline => GraphicsSettings.renderPipelineAsset == null;
#endif

        public void Render(LayerHeader layer, int width, int cullingMask)
        {
            RigidPose pose = layer.Pose;
            float length = (float)pose.QuaternionLength;
            camera.transform.SetPositionAndRotation(
                new Vector3(pose.X, pose.Y, pose.Z),
                new Quaternion(pose.Qx / length, pose.Qy / length, pose.Qz / length, pose.Qw / length));
            camera.cullingMask = cullingMask;
            UseTargets(width);
            SetLens(layer.Frustum, (layer.Flags & LayerFlags.FromHead) != 0);
            Canvas.ForceUpdateCanvases(); // or text that changed in this frame would be drawn as it was before
            camera.Render();
        }

        public void Dispose()
        {
            if (camera != null)
            {
                camera.targetTexture = null;
                Object.Destroy(camera.gameObject);
            }
            foreach (RenderTexture[] pair in targets.Values) Array.ForEach(pair, Object.Destroy);
        }

        void SetLens(Frustum frustum, bool isFromHead)
        {
            Camera wearer = Glasses.Camera;
            float near = wearer == null ? SpectatorNear : wearer.nearClipPlane;
            float far = wearer == null ? DefaultFar : wearer.farClipPlane;
            if (!isFromHead) near = Math.Min(near, SpectatorNear); // a phone may come nearer than the glasses can focus
            camera.nearClipPlane = near;
            camera.farClipPlane = far;
            // The matrix overrides these two, but shadows and levels of detail still go by them.
            camera.aspect = frustum.Width / frustum.Height;
            camera.fieldOfView = (float)(2 * Math.Atan(frustum.Height / 2) * 180 / Math.PI);
            camera.projectionMatrix = Matrix4x4.Frustum(
                -near * frustum.Left, near * frustum.Right, -near * frustum.Bottom, near * frustum.Top, near, far);
        }

        void UseTargets(int width)
        {
            RenderTexture[] pair;
            if (!targets.TryGetValue(width, out pair)) targets[width] = pair = NewTargets(width);
            foreach (RenderTexture target in pair)
            {
                if (!target.IsCreated()) target.Create(); // Android may take it away while the app is paused
            }
            Color = pair[0];
            Depth = pair.Length > 1 ? pair[1] : null;
            // The depth buffer itself is read, as Unity's depth texture would draw the whole scene once more.
            if (Depth != null) camera.SetTargetBuffers(Color.colorBuffer, Depth.depthBuffer);
            else camera.targetTexture = Color;
        }

        static RenderTexture[] NewTargets(int width)
        {
            const RenderTextureReadWrite Raw = RenderTextureReadWrite.Linear;
            int height = ViewBudget.HeightOf(width);
            if (!IsBuiltInPipeline) return new[] { new RenderTexture(width, height, 24, ColorFormat, Raw) };
            return new[]
            {
                new RenderTexture(width, height, 0, ColorFormat, Raw),
                new RenderTexture(width, height, 24, RenderTextureFormat.Depth, Raw) { filterMode = FilterMode.Point },
            };
        }
    }
}
