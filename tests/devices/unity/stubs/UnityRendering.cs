// Stand-ins for UnityEngine's meshes and renderers.
using System.Collections.Generic;
using System.Linq;

namespace UnityEngine.Rendering
{
    public enum ShadowCastingMode { Off, On, TwoSided, ShadowsOnly }
}

namespace UnityEngine
{
    public enum MeshTopology { Triangles = 0, Quads = 2, Lines = 3, LineStrip = 4, Points = 5 }

    public sealed class Mesh : Object
    {
        internal List<int[]> Submeshes = new List<int[]>();
        internal Vector3[] Positions = new Vector3[0];

        public bool isReadable { get; private set; } = true;
        public int vertexCount => Positions.Length;
        public int subMeshCount => Submeshes.Count;
        public Vector3[] vertices { get { return Copy(Positions); } set { Positions = value; } }
        public Vector3[] normals { get; set; } = new Vector3[0];
        public Vector2[] uv { get; set; } = new Vector2[0];
        public Color32[] colors32 { get; set; } = new Color32[0];

        public MeshTopology GetTopology(int submesh) => MeshTopology.Triangles;
        public int[] GetTriangles(int submesh) => Copy(Submeshes[submesh]);
        public void SetTriangles(int[] triangles, int submesh) => Submeshes.Insert(submesh, triangles);
        public void UploadMeshData(bool markNoLongerReadable) => isReadable = !markNoLongerReadable;

        public void GetVertices(List<Vector3> vertices)
        {
            vertices.Clear();
            foreach (Vector3 position in isReadable ? Positions : Copy(Positions)) vertices.Add(position);
        }

        T[] Copy<T>(T[] source)
        {
            if (isReadable) return source.ToArray();
            Debug.LogWarning($"Not allowed to access mesh '{name}'");
            return new T[0];
        }
    }

    public class Renderer : Component
    {
        internal Material[] Materials = new Material[0];
        readonly StubValues[] blocks = { new StubValues(), new StubValues(), new StubValues() }; // its own, then each material's

        public bool enabled { get; set; } = true;
        public bool forceRenderingOff { get; set; }
        public Rendering.ShadowCastingMode shadowCastingMode { get; set; } = Rendering.ShadowCastingMode.On;
        public bool isPartOfStaticBatch => false;
        public Bounds bounds => new Bounds { center = transform.position };
        public Material[] sharedMaterials { get { return Materials.ToArray(); } set { Materials = value; } }
        public void GetPropertyBlock(MaterialPropertyBlock properties) => GetPropertyBlock(properties, -1);
        public void GetPropertyBlock(MaterialPropertyBlock properties, int materialIndex) => properties.Values.CopyFrom(Alive(blocks)[materialIndex + 1]);
        public void SetPropertyBlock(MaterialPropertyBlock properties, int materialIndex = -1) => blocks[materialIndex + 1].CopyFrom(properties.Values);

        public void GetSharedMaterials(List<Material> m)
        {
            m.Clear();
            foreach (Material material in Alive(Materials)) m.Add(material);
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

    public sealed class MeshRenderer : Renderer
    {
        internal static readonly List<MeshRenderer> All = new List<MeshRenderer>();

        public MeshRenderer() { All.Add(this); }

        internal override void TearDown()
        {
            All.Remove(this);
            base.TearDown();
        }
    }

    public sealed class ParticleSystemRenderer : Renderer { }
    public sealed class MeshFilter : Component { public Mesh sharedMesh { get; set; } }
    public sealed class Canvas : Behaviour { public static void ForceUpdateCanvases() { } }
}
