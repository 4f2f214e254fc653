// Packs a layer into one picture, as docs/reference/app-view-protocol.md lays it out. It is under Resources so that
// every build has it. The tests cannot run it: keep tests/devices/unity/stubs/UnityPackShader.cs in step with it.
Shader "Hidden/NrealObserver/Pack"
{
    Properties
    {
        _MainTex ("Colour", 2D) = "black" {}
        _DepthTex ("Depth", 2D) = "black" {}
    }
    SubShader
    {
        Cull Off ZWrite Off ZTest Always Blend Off
        Pass
        {
            CGPROGRAM
            #pragma target 3.5
            #pragma vertex vert
            #pragma fragment frag
            #include "UnityCG.cginc"

            sampler2D_float _MainTex;
            sampler2D_float _DepthTex;
            float4 _Camera; // near, far, the alpha that was cleared to, 1 if there is depth
            float4 _Layout; // the layer's width and height in the target, 1 in a Linear project
            float4 _Stamp; // the 16 bits of each of its last three rows

            struct Varyings
            {
                float4 position : SV_POSITION;
                float2 uv : TEXCOORD0; // Unity's own v2f_img has too few bits for this many rows
            };

            Varyings vert(float4 vertex : POSITION, float2 uv : TEXCOORD0)
            {
                Varyings result;
                result.position = UnityObjectToClipPos(vertex);
                result.uv = uv;
                return result;
            }

            // Each `at` runs from 0 to 1, from the top left of its own part of the picture.
            float4 Drawn(float2 at)
            {
                return tex2Dlod(_MainTex, float4(at.x, 1 - at.y, 0, 0));
            }

            // Metres along the optical axis, or 0 where there is no surface.
            float Metres(float2 at)
            {
                float depth = tex2Dlod(_DepthTex, float4(at.x, 1 - at.y, 0, 0)).r;
            #if defined(UNITY_REVERSED_Z)
                depth = 1 - depth;
            #endif
                float metres = _Camera.x * _Camera.y / (_Camera.y - depth * (_Camera.y - _Camera.x));
                return _Camera.w > 0 && depth < 1 ? metres : 0;
            }

            float Alpha(float2 at)
            {
                float alpha = saturate(1 - Drawn(at).a / _Camera.z);
                // A surface that left alpha as it was has an opaque shader that does not write it.
                return alpha < 0.002 && Metres(at) > 0 ? 1 : alpha;
            }

            float DepthGrey(float2 at)
            {
                float grey = 0;
                for (int i = 0; i < 9; i++)
                {
                    float2 offset = float2((uint)i % 3u, (uint)i / 3u) - 1;
                    float metres = Metres(at + (4 * offset + 0.5) / _Layout.xy);
                    if (metres > 0) grey = max(grey, clamp((1 + log2(25.6 / metres)) / 8, 0.125, 1));
                }
                return grey;
            }

            float3 Stamp(float2 at)
            {
                uint column = (uint)(at.x * 16), row = (uint)(at.y * 4);
                if (row == 0u) return column / 4u == 1u ? float3(1, 1, 1) : float3(column / 4u == 2u ? 1 : 0, 0, 0);
                uint bits = (uint)(row == 1u ? _Stamp.x : row == 2u ? _Stamp.y : _Stamp.z);
                float bit = (bits >> (15u - column)) & 1u;
                return float3(bit, bit, bit);
            }

            // In a Linear project the target encodes what is written as sRGB, which a grey must undo.
            float4 Grey(float level)
            {
                float decoded = level <= 0.04045 ? level / 12.92 : pow((level + 0.055) / 1.055, 2.4);
                float written = _Layout.z > 0 ? decoded : level;
                return float4(written, written, written, 1);
            }

            float4 frag(Varyings pixel) : SV_Target
            {
                float2 at = float2(pixel.uv.x, (1 - pixel.uv.y) * 2.25);
                if (at.y < 1) return float4(saturate(Drawn(at).rgb), 1);
                if (at.y < 2) return Grey(Alpha(at - float2(0, 1)));
                at = (at - float2(0, 2)) * 4;
                if (at.x < 1) return Grey(DepthGrey(at));
                return float4(Stamp(float2((at.x - 1) / 3, at.y)), 1);
            }
            ENDCG
        }
    }
}
