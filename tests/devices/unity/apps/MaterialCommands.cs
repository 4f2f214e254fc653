using System;
using System.Linq;
using UnityEngine;

static partial class Commands
{
    static Texture2D lastTexture;

    public static void SetFloat(GameObject thing, string name, float value) => MaterialOf(thing).SetFloat(name, value);
    public static void SetColor(GameObject thing, string name, Color value) => MaterialOf(thing).SetColor(name, value);
    public static void SetQueue(GameObject thing, int queue) => MaterialOf(thing).renderQueue = queue;
    public static void EnableKeyword(GameObject thing, string keyword) => MaterialOf(thing).EnableKeyword(keyword);
    public static void BlendAdditively(GameObject thing) => SetFloat(thing, "_DstBlend", 1);

    public static void Emit(GameObject thing, bool isOn)
    {
        SetColor(thing, "_EmissionColor", Color.white);
        SetColor(thing, "_EmissiveColor", Color.white);
        if (isOn) EnableKeyword(thing, "_EMISSION");
    }

    public static void AddMaterial(GameObject thing, Color color)
    {
        Renderer renderer = Get<Renderer>(thing);
        renderer.sharedMaterials = renderer.sharedMaterials.Concat(new[] { new Material(Shader.Find("Standard")) { color = color } }).ToArray();
    }

    public static void PaintVertices(GameObject thing)
    {
        Get<MeshFilter>(thing).sharedMesh.colors32 = Enumerable.Repeat(new Color32(1, 2, 3, 4), 3).ToArray();
    }

    /// <summary>With no name, it is as a video plug-in makes one.</summary>
    public static void SetTexture(GameObject thing, Color color, string name = "") => MaterialOf(thing).mainTexture = Plain(color, name);

    public static void ClampTextureAlongV() => lastTexture.wrapModeV = TextureWrapMode.Clamp;
    public static void RepaintTexture() => lastTexture.Apply();

    public static void Tint(GameObject thing, Color color, int materialIndex = -1) => Override(thing, block => block.SetColor("_Color", color), materialIndex);
    public static void SetIcon(GameObject thing, Color color) => Override(thing, block => block.SetTexture("_MainTex", Plain(color, "icon")));
    public static void ClearOverrides(GameObject thing) => Override(thing, block => { });

    /// <summary>As MRTK's ClippingBox does, for a box of a metre at that place.</summary>
    public static void Clip(GameObject thing, Vector3 centre, float side) => Override(thing, block =>
    {
        EnableKeyword(thing, "_CLIPPING_BOX");
        block.SetFloat("_ClipBoxSide", side);
        block.SetMatrix("_ClipBoxInverseTransform", Matrix4x4.Translate(Vector3.zero - centre));
    });

    static void Override(GameObject thing, Action<MaterialPropertyBlock> fill, int materialIndex = -1)
    {
        var block = new MaterialPropertyBlock();
        fill(block);
        Get<Renderer>(thing).SetPropertyBlock(block, materialIndex);
    }

    static Texture2D Plain(Color color, string name)
    {
        lastTexture = new Texture2D(16, 16, TextureFormat.RGBA32, false) { name = name };
        lastTexture.SetPixels32(Enumerable.Repeat((Color32)color, 16 * 16).ToArray());
        return lastTexture;
    }

    static Material MaterialOf(GameObject thing) => Get<Renderer>(thing).sharedMaterials[0];
}
