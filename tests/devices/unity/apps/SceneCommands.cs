using System;
using System.Collections.Generic;
using System.Linq;
using NrealObserver;
using UnityEngine;
using Object = UnityEngine.Object;

static partial class Commands
{
    public static readonly Dictionary<string, GameObject> Named = new Dictionary<string, GameObject>();

    public static void Spawn(string name, GameObject parent = null)
    {
        Named[name] = new GameObject(name);
        Named[name].transform.parent = parent == null ? null : parent.transform;
    }

    public static void Tag(GameObject thing)
    {
        thing.AddComponent<ObservedObject>().Called += method => Console.WriteLine($"called {thing.name} {method}");
    }

    public static void Move(GameObject thing, Vector3 position) => thing.transform.localPosition = position;
    public static void Turn(GameObject thing, Quaternion rotation) => thing.transform.localRotation = rotation;
    public static void Resize(GameObject thing, Vector3 scale) => thing.transform.localScale = scale;
    public static void Show(GameObject thing, bool isShown) => thing.SetActive(isShown);
    public static void Destroy(GameObject thing) => Object.Destroy(thing);
    public static void DestroyRenderer(GameObject thing) => Object.Destroy(Get<Renderer>(thing));
    public static void Teleport(GameObject thing) => Get<ObservedObject>(thing).Teleport();
    public static void Trigger(GameObject thing, string name) => Get<ObservedObject>(thing).Trigger(name);
    public static void GiveEuroKey(GameObject thing, int length) => Get<ObservedObject>(thing).Key = new string('\u20ac', length);
    public static void Grab(GameObject thing) => Get<ObservedObject>(thing).Grabbed = true;
    public static void Paint(GameObject thing, Color color) => Get<Renderer>(thing).sharedMaterials[0].color = color;
    public static void Shade(GameObject thing, string shader) => Get<Renderer>(thing).sharedMaterials[0].shader = ShaderNamed(shader);
    public static void MakeUnreadable(GameObject thing) => Get<MeshFilter>(thing).sharedMesh.UploadMeshData(true);
    public static void AddParticles(GameObject thing) => thing.AddComponent<ParticleSystemRenderer>();
    public static void AddCanvas(GameObject thing) => thing.AddComponent<Canvas>();

    /// <summary>Each frame, it steps 1 mm along X and counts that step in its app flags.</summary>
    public static void March(GameObject thing)
    {
        ObservedObject tag = Get<ObservedObject>(thing);
        Program.EachFrame += () => thing.transform.localPosition = new Vector3(0.001f * ++tag.AppFlags, 0, 0);
    }

    public static int Steps(GameObject thing) => Get<ObservedObject>(thing).AppFlags;

    public static void AddTriangle(GameObject thing)
    {
        thing.AddComponent<MeshFilter>().sharedMesh = Triangle();
        thing.AddComponent<MeshRenderer>().sharedMaterials = new[] { new Material(Shader.Find("Standard")) };
    }

    /// <summary>A triangle of that width, drawn so many times over.</summary>
    public static void Remesh(GameObject thing, float width, int repeats = 1)
    {
        var mesh = new Mesh { vertices = new[] { Vector3.zero, new Vector3(0, 1, 0), new Vector3(width, 0, 0) } };
        var indices = new int[3 * repeats];
        for (int i = 0; i < indices.Length; i++) indices[i] = i % 3;
        mesh.SetTriangles(indices, 0);
        Object.Destroy(Get<MeshFilter>(thing).sharedMesh);
        Get<MeshFilter>(thing).sharedMesh = mesh;
    }

    static int nextWidth;

    public static void KeepRemeshing(GameObject thing)
    {
        nextWidth = 2;
        Program.EachFrame += () => { if (nextWidth > 0) Remesh(thing, nextWidth++, 20000); };
    }

    public static void StopRemeshing() => nextWidth = 0;

    public static void AddVertex(GameObject thing)
    {
        Mesh mesh = Get<MeshFilter>(thing).sharedMesh;
        mesh.vertices = new[] { Vector3.one }.Concat(mesh.vertices).ToArray();
    }

    public static void Stretch(GameObject thing, float width)
    {
        Get<MeshFilter>(thing).sharedMesh.vertices = new[] { Vector3.zero, new Vector3(0, 1, 0), new Vector3(width, 0, 0) };
    }

    public static void AddFlock(GameObject thing) => thing.AddComponent<Flock>();
    public static void ForceOff(GameObject thing) => Get<Renderer>(thing).forceRenderingOff = true;
    public static void CastOnlyShadows(GameObject thing) => Get<Renderer>(thing).shadowCastingMode = UnityEngine.Rendering.ShadowCastingMode.ShadowsOnly;

    public static void AddShards(GameObject thing, int count)
    {
        for (int i = 0; i < count; i++)
        {
            Spawn($"Shard{i}", thing);
            AddTriangle(Named[$"Shard{i}"]);
            Remesh(Named[$"Shard{i}"], 100 + i);
        }
    }

    public static void AddSkin(GameObject thing)
    {
        var skin = thing.AddComponent<SkinnedMeshRenderer>();
        skin.sharedMesh = Triangle();
        skin.sharedMaterials = new[] { new Material(Shader.Find("Standard")) };
    }

    public static void AddLevels(GameObject thing, GameObject fine, GameObject coarse)
    {
        var levels = new[] { fine, coarse }.Select(level => new LOD { renderers = new[] { Get<Renderer>(level) } });
        thing.AddComponent<LODGroup>().SetLODs(levels.ToArray());
    }

    /// <summary>
    /// Two one-sided squares that face -Z. The first spans (0, 0) to (0.2, 0.3), and shows the right half of a texture:
    /// red a quarter of the way in from its bottom left, green from its bottom right and blue from its top left.
    /// The second is small and magenta, around (0.25, 0.1, -0.1).
    /// </summary>
    public static void AddSign(GameObject thing)
    {
        Vector2[] corners = { new Vector2(0, 0), new Vector2(0, 1), new Vector2(1, 1), new Vector2(1, 0) };
        var mesh = new Mesh
        {
            vertices = corners.Select(c => new Vector3(0.2f * c.x, 0.3f * c.y, 0))
                .Concat(corners.Select(c => new Vector3(0.24f + 0.02f * c.x, 0.09f + 0.02f * c.y, -0.1f))).ToArray(),
            uv = corners.Concat(corners).ToArray(),
        };
        mesh.SetTriangles(new[] { 0, 1, 2, 0, 2, 3 }, 0);
        mesh.SetTriangles(new[] { 4, 5, 6, 4, 6, 7 }, 1);

        Color32[] pixels = Enumerable.Repeat(new Color32(128, 128, 128, 255), 256 * 128).ToArray();
        Action<int, int, Color> spot = (x, y, color) =>
        {
            for (int i = 0; i < 144; i++) pixels[(y - 6 + i / 12) * 256 + x - 6 + i % 12] = color;
        };
        spot(160, 32, new Color(1, 0, 0, 1));
        spot(224, 32, new Color(0, 1, 0, 1));
        spot(160, 96, new Color(0, 0, 1, 1));
        spot(64, 96, new Color(1, 0, 0, 1)); // in the half that must not show
        var texture = new Texture2D(256, 128, TextureFormat.RGBA32, false) { name = "spots" };
        texture.SetPixels32(pixels);

        thing.AddComponent<MeshFilter>().sharedMesh = mesh;
        thing.AddComponent<MeshRenderer>().sharedMaterials = new[]
        {
            new Material(Shader.Find("Unlit/Texture"))
            {
                mainTexture = texture, mainTextureScale = new Vector2(0.5f, 1), mainTextureOffset = new Vector2(0.5f, 0),
            },
            new Material(Shader.Find("Unlit/Color")) { color = new Color(1, 0, 1, 1) },
        };
    }

    /// <summary>Loads the editor's assembly, which the app is not compiled against, as in Unity.</summary>
    public static void RunMenuItem() => Type.GetType("NrealObserver.ReadableMeshes, Editor").GetMethod("MakeTaggedMeshesReadable").Invoke(null, null);

    public static object RequiresInternet() => StubEditor("RequiresInternet");
    public static object ReloadEditor() => StubEditor("Reload");
    public static object ImportScript(string name, string text) => StubEditor("Import", $"Assets/NRSDK/{name}.cs", text);
    public static object ImportWearEvent() => ImportScript("NRDevice", "public static event GlassesEvent OnGlassesStateChanged;");

    static object StubEditor(string method, params object[] arguments)
    {
        return Type.GetType("UnityEditor.StubEditor, UnityEditor").GetMethod(method).Invoke(null, arguments);
    }

    static Mesh Triangle()
    {
        var mesh = new Mesh { name = "triangle", vertices = new[] { Vector3.zero, new Vector3(0, 1, 0), new Vector3(1, 0, 0) } };
        mesh.SetTriangles(new[] { 0, 1, 2 }, 0);
        return mesh;
    }

    // A command's words cannot hold spaces.
    static Shader ShaderNamed(string name) => Shader.Find(name.Replace('_', ' '));

    static T Get<T>(GameObject thing) => thing.transform.GetComponent<T>();
}
