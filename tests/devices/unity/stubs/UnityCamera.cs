// A Camera that rasterises meshes in plain colours, by the conventions in Unity's scripting reference: camera space
// looks along -Z, clip space is OpenGL's, and front faces wind clockwise. It allocates nothing once it has its buffers.
using System;

namespace UnityEngine.Rendering
{
    public class RenderPipelineAsset : Object { }

    public static class GraphicsSettings
    {
        public static RenderPipelineAsset renderPipelineAsset { get; set; }
        public static RenderPipelineAsset currentRenderPipeline => renderPipelineAsset;
    }
}

namespace UnityEngine
{
    public enum CameraClearFlags { Skybox = 1, SolidColor }
    public enum StereoTargetEyeMask { None, Both = 3 }
    public enum RenderingPath { UsePlayerSettings = -1, Forward = 1 }

    public struct LayerMask
    {
        public int value;
        public static implicit operator int(LayerMask mask) => mask.value;
        public static implicit operator LayerMask(int intVal) => new LayerMask { value = intVal };
    }

    internal struct StubArea
    {
        public int Left, Bottom, Right, Top;
    }

    public sealed class Camera : Behaviour
    {
        public static float StubMsPerMegapixel; // what drawing adds to the frame's time

        RenderTexture color, depth;

        public CameraClearFlags clearFlags { get; set; } = CameraClearFlags.Skybox;
        public Color backgroundColor { get; set; } = new Color(0.19f, 0.3f, 0.47f, 0);
        public StereoTargetEyeMask stereoTargetEye { get; set; } = StereoTargetEyeMask.Both;
        public RenderingPath renderingPath { get; set; }
        public bool allowHDR { get; set; }
        public bool allowMSAA { get; set; }
        public int cullingMask { get; set; } = -1;
        public float nearClipPlane { get; set; } = 0.3f;
        public float farClipPlane { get; set; } = 1000;
        public float aspect { get; set; }
        public float fieldOfView { get; set; }
        public Matrix4x4 projectionMatrix { get; set; }
        public RenderTexture targetTexture { set { color = depth = value; } }

        public void SetTargetBuffers(RenderBuffer colorBuffer, RenderBuffer depthBuffer)
        {
            if (Rendering.GraphicsSettings.currentRenderPipeline != null) return; // URP goes by targetTexture alone
            color = colorBuffer.Owner;
            depth = depthBuffer.Owner;
        }

        public void Render()
        {
            Time.StubExtraMs += StubMsPerMegapixel * color.width * color.height / 1e6f;
            Clear();
            for (int pass = 0; pass < 2; pass++) // the opaque queues first
            {
                foreach (MeshRenderer renderer in MeshRenderer.All)
                {
                    GameObject owner = renderer.gameObject;
                    if (!renderer.enabled || !owner.activeInHierarchy || (cullingMask >> owner.layer & 1) == 0) continue;
                    Material material = renderer.Materials[0];
                    if ((material.renderQueue > 2500 ? 1 : 0) == pass) Draw(renderer, material);
                }
            }
        }

        void Clear()
        {
            Color clear = clearFlags == CameraClearFlags.SolidColor ? backgroundColor : new Color(0.4f, 0.6f, 1, 1);
            if (color.format != RenderTextureFormat.ARGBHalf) clear.a = Math.Min(clear.a, 1);
            StubArea area = color.Rgba != null ? color.Drawn : new StubArea { Right = color.width, Top = color.height };
            color.Rgba = color.Rgba ?? new float[4 * color.width * color.height];
            for (int y = area.Bottom; y < area.Top; y++)
            {
                for (int at = y * color.width + area.Left; at < y * color.width + area.Right; at++)
                {
                    for (int channel = 0; channel < 4; channel++) color.Rgba[4 * at + channel] = clear[channel];
                    depth.Depths[at] = 1;
                }
            }
            color.Cleared = clear;
            color.Drawn = new StubArea { Left = color.width, Bottom = color.height };
        }

        void Draw(MeshRenderer renderer, Material material)
        {
            Mesh mesh = renderer.GetComponent<MeshFilter>().sharedMesh;
            Color tint = QualitySettings.activeColorSpace == ColorSpace.Linear ? material.color.linear : material.color;
            Transform model = renderer.transform;
            int[] indices = mesh.Submeshes[0];
            for (int i = 0; i < indices.Length; i += 3)
            {
                Vector3 a = ToWindow(model.TransformPoint(mesh.Positions[indices[i]]));
                Vector3 b = ToWindow(model.TransformPoint(mesh.Positions[indices[i + 1]]));
                Vector3 c = ToWindow(model.TransformPoint(mesh.Positions[indices[i + 2]]));
                if (Math.Min(a.z, Math.Min(b.z, c.z)) >= 0 && Edge(a, b, c.x, c.y) < 0) Fill(a, b, c, tint, material.shader.Traits);
            }
        }

        // Pixels from the bottom left, and depth from 0 to 1. A triangle that crosses the near plane is left out whole.
        Vector3 ToWindow(Vector3 world)
        {
            Vector3 local = Quaternion.Inverse(transform.rotation) * (world - transform.position);
            Vector4 clip = projectionMatrix * new Vector4(local.x, local.y, -local.z, 1);
            if (clip.w <= 0) return new Vector3(0, 0, -1);
            return new Vector3(
                (clip.x / clip.w + 1) / 2 * color.width, (clip.y / clip.w + 1) / 2 * color.height, (clip.z / clip.w + 1) / 2);
        }

        static double Edge(Vector3 from, Vector3 to, double x, double y)
        {
            return ((double)to.x - from.x) * (y - from.y) - ((double)to.y - from.y) * (x - from.x);
        }

        // A pixel on an edge that two triangles share belongs to one of them.
        static bool IsInside(double edge, Vector3 from, Vector3 to) => edge < 0 || (edge == 0 && to.y > from.y);

        void Fill(Vector3 a, Vector3 b, Vector3 c, Color tint, StubShaderTraits shader)
        {
            int left = (int)Math.Max(0, Math.Min(a.x, Math.Min(b.x, c.x))), bottom = (int)Math.Max(0, Math.Min(a.y, Math.Min(b.y, c.y)));
            int right = (int)Math.Min(color.width, Math.Max(a.x, Math.Max(b.x, c.x)) + 1);
            int top = (int)Math.Min(color.height, Math.Max(a.y, Math.Max(b.y, c.y)) + 1);
            if (left >= right || bottom >= top) return;
            color.Drawn = new StubArea
            {
                Left = Math.Min(color.Drawn.Left, left), Bottom = Math.Min(color.Drawn.Bottom, bottom),
                Right = Math.Max(color.Drawn.Right, right), Top = Math.Max(color.Drawn.Top, top),
            };
            float ownShare = shader.Blend == StubBlend.Off ? 1 : tint.a;
            float behindShare = shader.Blend == StubBlend.Off ? 0 : shader.Blend == StubBlend.Additive ? 1 : 1 - tint.a;
            for (int y = bottom; y < top; y++)
            {
                for (int x = left; x < right; x++)
                {
                    double u = Edge(b, c, x + 0.5, y + 0.5), v = Edge(c, a, x + 0.5, y + 0.5), w = Edge(a, b, x + 0.5, y + 0.5);
                    if (!IsInside(u, b, c) || !IsInside(v, c, a) || !IsInside(w, a, b)) continue;
                    int at = y * color.width + x;
                    var z = (float)((u * a.z + v * b.z + w * c.z) / (u + v + w));
                    if (z > depth.Depths[at]) continue;
                    if (shader.Blend == StubBlend.Off) depth.Depths[at] = z;
                    for (int channel = 0; channel < (shader.WritesAlpha ? 4 : 3); channel++)
                    {
                        color.Rgba[4 * at + channel] = ownShare * tint[channel] + behindShare * color.Rgba[4 * at + channel];
                    }
                }
            }
        }
    }
}
