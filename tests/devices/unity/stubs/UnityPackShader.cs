// The stubs cannot run ShaderLab, so this does what Resources/NrealObserverPack.shader does, from the same uniforms.
using System;

namespace UnityEngine
{
    static class StubPackShader
    {
        static readonly int depthId = Shader.PropertyToID("_DepthTex"), cameraId = Shader.PropertyToID("_Camera");
        static readonly int layoutId = Shader.PropertyToID("_Layout"), stampId = Shader.PropertyToID("_Stamp");
        static RenderTexture drawn, depth, target;
        static Vector4 camera, layout;

        public static void Run(RenderTexture source, RenderTexture dest, Material material)
        {
            drawn = source;
            target = dest;
            depth = (RenderTexture)material.GetTexture(depthId);
            camera = material.GetVector(cameraId);
            layout = material.GetVector(layoutId);
            int width = dest.width, height = dest.height * 4 / 9;

            // Only what was drawn is worked out, unless the clear colour itself shows.
            Array.Clear(dest.StubRgba, 0, dest.StubRgba.Length);
            bool isRestBlank = drawn.Cleared == new Color(0, 0, 0, camera.z);
            StubArea area = isRestBlank ? drawn.Drawn : new StubArea { Right = drawn.width, Top = drawn.height };
            int left = Math.Max(0, area.Left * width / drawn.width - 8), right = Math.Min(width, area.Right * width / drawn.width + 8);
            int top = Math.Max(0, height - area.Top * height / drawn.height - 8);
            int bottom = Math.Min(height, height - area.Bottom * height / drawn.height + 8);
            for (int y = top; y < bottom; y++)
            {
                for (int x = left; x < right; x++)
                {
                    float u = (x + 0.5f) / width, v = (y + 0.5f) / height;
                    Write(x, y, Drawn(u, v, 0), Drawn(u, v, 1), Drawn(u, v, 2));
                    WriteGrey(x, height + y, Alpha(u, v));
                    if (x % 4 == 0 && y % 4 == 0) WriteGrey(x / 4, 2 * height + y / 4, DepthGrey((x + 2f) / width, (y + 2f) / height));
                }
            }
            WriteStamp(material.GetVector(stampId), width, height);
        }

        static float Drawn(float u, float v, int channel)
        {
            double x = u * drawn.width - 0.5, y = (1 - v) * drawn.height - 0.5, sum = 0;
            double left = Math.Floor(x), bottom = Math.Floor(y);
            for (int i = 0; i < 4; i++)
            {
                double share = (i % 2 == 0 ? 1 - x + left : x - left) * (i < 2 ? 1 - y + bottom : y - bottom);
                sum += share * drawn.Rgba[4 * Texel(left + i % 2, bottom + i / 2) + channel];
            }
            return (float)sum;
        }

        static int Texel(double x, double y)
        {
            return (int)Math.Max(0, Math.Min(drawn.height - 1, y)) * drawn.width + (int)Math.Max(0, Math.Min(drawn.width - 1, x));
        }

        static float Metres(float u, float v)
        {
            float stored = camera.w > 0 ? depth.Depths[Texel(u * drawn.width, (1 - v) * drawn.height)] : 1;
            return stored < 1 ? camera.x * camera.y / (camera.y - stored * (camera.y - camera.x)) : 0;
        }

        static float Alpha(float u, float v)
        {
            float alpha = Math.Max(0, Math.Min(1, 1 - Drawn(u, v, 3) / camera.z));
            return alpha < 0.002 && Metres(u, v) > 0 ? 1 : alpha;
        }

        static float DepthGrey(float u, float v)
        {
            double grey = 0;
            for (int i = 0; i < 9; i++)
            {
                float metres = Metres(u + (4 * (i % 3 - 1) + 0.5f) / layout.x, v + (4 * (i / 3 - 1) + 0.5f) / layout.y);
                if (metres > 0) grey = Math.Max(grey, Math.Max(0.125, Math.Min(1, (1 + Math.Log(25.6 / metres, 2)) / 8)));
            }
            return (float)grey;
        }

        static void WriteStamp(Vector4 stamp, int width, int height)
        {
            int cellWidth = width * 3 / 64, cellHeight = height / 16;
            for (int row = 0; row < 4; row++)
            {
                int y = 2 * height + row * cellHeight, bits = (int)(row == 1 ? stamp.x : row == 2 ? stamp.y : stamp.z);
                for (int x = 0; x < 16 * cellWidth; x++)
                {
                    int column = x / cellWidth, white = row == 0 ? (column / 4 == 1 ? 1 : 0) : bits >> (15 - column) & 1;
                    Write(width / 4 + x, y, row == 0 && column / 4 == 2 ? 1 : white, white, white);
                }
                for (int below = 1; below < cellHeight; below++)
                {
                    Buffer.BlockCopy(target.StubRgba, At(width / 4, y), target.StubRgba, At(width / 4, y + below), 3 * width);
                }
            }
        }

        static void WriteGrey(int x, int y, float level)
        {
            float written = layout.z > 0 ? Mathf.GammaToLinearSpace(level) : level;
            Write(x, y, written, written, written);
        }

        static void Write(int x, int y, float r, float g, float b)
        {
            var color = new Color(r, g, b, 1);
            Color32 stored = target.sRGB && GL.sRGBWrite ? color.gamma : color;
            int at = At(x, y);
            target.StubRgba[at] = stored.r;
            target.StubRgba[at + 1] = stored.g;
            target.StubRgba[at + 2] = stored.b;
        }

        static int At(int x, int fromTop) => 4 * ((target.height - 1 - fromTop) * target.width + x);
    }
}
