// Stand-ins for UnityEngine's meshes, materials and renderers.
using System;
using System.Collections.Generic;
using System.Linq;

namespace UnityEngine
{
    public enum MeshTopology { Triangles = 0, Quads = 2, Lines = 3, LineStrip = 4, Points = 5 }

    public sealed class Mesh : Object
    {
        internal List<int[]> Submeshes = new List<int[]>();
        Vector3[] positions = new Vector3[0];

        public bool isReadable { get; private set; } = true;
        public int vertexCount => positions.Length;
        public int subMeshCount => Submeshes.Count;
        public Vector3[] vertices { get { return Copy(positions); } set { positions = value; } }
        public Vector3[] normals { get; set; } = new Vector3[0];
        public Vector2[] uv { get; set; } = new Vector2[0];
        public Color32[] colors32 { get; set; } = new Color32[0];

        public MeshTopology GetTopology(int submesh) => MeshTopology.Triangles;
        public int[] GetTriangles(int submesh) => Copy(Submeshes[submesh]);
        public void SetTriangles(int[] triangles, int submesh) => Submeshes.Insert(submesh, triangles);
        public void UploadMeshData(bool markNoLongerReadable) => isReadable = !markNoLongerReadable;

        T[] Copy<T>(T[] source)
        {
            if (isReadable) return source.ToArray();
            Debug.LogWarning($"Not allowed to access mesh '{name}'");
            return new T[0];
        }
    }

    public sealed class Shader : Object
    {
        static readonly List<string> properties = new List<string>();

        public static Shader Find(string name)
        {
            return Living.OfType<Shader>().FirstOrDefault(shader => shader.name == name) ?? new Shader { name = name };
        }

        public static int PropertyToID(string name)
        {
            if (!properties.Contains(name)) properties.Add(name);
            return properties.IndexOf(name);
        }
    }

    // Every shader here has just _Color, _MainTex, _EmissionColor and _DstBlend.
    public sealed class Material : Object
    {
        internal static readonly int ColorId = Shader.PropertyToID("_Color"), TextureId = Shader.PropertyToID("_MainTex");
        static readonly int emissionId = Shader.PropertyToID("_EmissionColor"), blendId = Shader.PropertyToID("_DstBlend");
        readonly HashSet<string> keywords = new HashSet<string>();

        public Color StubEmission;
        public float StubDstBlend;

        public Material(Shader shader) { this.shader = shader; }

        public Shader shader { get; set; }
        public int renderQueue { get; set; } = 2000;
        public Color color { get; set; } = Color.white;
        public Texture mainTexture { get; set; }
        public Vector2 mainTextureScale { get; set; } = Vector2.one;
        public Vector2 mainTextureOffset { get; set; }

        public bool HasProperty(int nameID) => nameID == ColorId || nameID == TextureId || nameID == emissionId || nameID == blendId;
        public void EnableKeyword(string keyword) => keywords.Add(keyword);
        public bool IsKeywordEnabled(string keyword) => keywords.Contains(keyword);
        public Color GetColor(int nameID) => nameID == emissionId ? StubEmission : Only(nameID == ColorId, color);
        public float GetFloat(int nameID) => Only(nameID == blendId, StubDstBlend);
        public Texture GetTexture(int nameID) => Only(nameID == TextureId, mainTexture);
        public Vector2 GetTextureScale(int nameID) => Only(nameID == TextureId, mainTextureScale);
        public Vector2 GetTextureOffset(int nameID) => Only(nameID == TextureId, mainTextureOffset);

        static T Only<T>(bool exists, T value)
        {
            if (!exists) throw new ArgumentException("The material has no such property.");
            return value;
        }
    }

    public sealed class MaterialPropertyBlock
    {
        internal Color Color;

        public Color GetColor(int nameID) => nameID == Material.ColorId ? Color : Color.clear;
        public void SetColor(string name, Color value) => Color = value;
    }

    public class Renderer : Component
    {
        Material[] materials = new Material[0];
        Color overriddenColor;

        public bool enabled { get; set; } = true;
        public bool isPartOfStaticBatch => false;
        public Material[] sharedMaterials { get { return materials.ToArray(); } set { materials = value; } }
        public void GetPropertyBlock(MaterialPropertyBlock properties) => properties.Color = Alive(overriddenColor);
        public void SetPropertyBlock(MaterialPropertyBlock properties) => overriddenColor = properties.Color;

        public void GetSharedMaterials(List<Material> m)
        {
            m.Clear();
            foreach (Material material in Alive(materials)) m.Add(material);
        }
    }

    public sealed class SkinnedMeshRenderer : Renderer
    {
        public Mesh sharedMesh { get; set; }

        // As in Unity, the result holds the transform's scale, but not its position or rotation.
        public void BakeMesh(Mesh mesh)
        {
            mesh.vertices = sharedMesh.vertices.Select(vertex => Vector3.Scale(vertex, transform.lossyScale)).ToArray();
            mesh.Submeshes = sharedMesh.Submeshes;
        }
    }

    public struct LOD
    {
        public Renderer[] renderers;
    }

    public sealed class LODGroup : Component
    {
        LOD[] levels;

        public LOD[] GetLODs() => levels.ToArray();
        public void SetLODs(LOD[] lods) => levels = lods;
    }

    public sealed class MeshRenderer : Renderer { }
    public sealed class ParticleSystemRenderer : Renderer { }
    public sealed class MeshFilter : Component { public Mesh sharedMesh { get; set; } }
    public sealed class Canvas : Behaviour { }
}
