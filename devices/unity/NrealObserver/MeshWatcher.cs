namespace NrealObserver
{
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Notices a script moving a mesh's vertices, of which Unity gives no sign.</summary>
    internal sealed class MeshWatcher
    {
        const int MaxVertices = 65536; // a larger mesh would cost too much to compare
        const long RestingPeriod = Clock.Second, MovingPeriod = Clock.Second / 4;

        static readonly List<Vector3> vertices = new List<Vector3>();

        int vertexCount;
        long due;

        public Mesh Mesh { get; private set; }

        /// <summary>A checksum of the vertices.</summary>
        public int Shape { get; private set; }

        /// <returns>False if the mesh is new, and has to wait for a later frame.</returns>
        public bool Watch(long now, Mesh mesh, AssetCapture capture)
        {
            bool isNew = mesh != Mesh || mesh.vertexCount != vertexCount;
            if (!isNew && now < due) return true;
            if (!capture.TakeTurn()) return !isNew;
            int shape = ShapeOf(mesh);
            due = now + (!isNew && shape != Shape ? MovingPeriod : RestingPeriod);
            Mesh = mesh;
            vertexCount = mesh.vertexCount;
            Shape = shape;
            return true;
        }

        static int ShapeOf(Mesh mesh)
        {
            if (!mesh.isReadable || mesh.vertexCount > MaxVertices) return 0;
            mesh.GetVertices(vertices);
            int sum = 0;
            foreach (Vector3 vertex in vertices) sum = Mix(Mix(Mix(sum, vertex.x), vertex.y), vertex.z);
            return sum;
        }

        static int Mix(int sum, float value)
        {
            uint bits = new FloatBits { Value = value }.Bits;
            return unchecked((sum ^ (int)(bits ^ bits >> 16)) * 16777619);
        }
    }
}
