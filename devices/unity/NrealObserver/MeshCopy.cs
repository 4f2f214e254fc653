namespace NrealObserver
{
    using System.Collections.Generic;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>One submesh, copied on the main thread so that any thread can encode it.</summary>
    internal sealed class MeshCopy
    {
        const int HasNormals = 1, HasUvs = 2, HasColors = 4, HasCutoff = 8;

        readonly Vector3[] positions, normals;
        readonly Vector2[] uvs;
        readonly Color32[] colors;
        readonly int[] indices;
        readonly Vector2 tiling, offset;
        readonly float cutoff;

        public MeshCopy(Look look)
        {
            positions = look.Mesh.vertices;
            normals = look.Mesh.normals;
            uvs = look.Mesh.uv;
            colors = look.UsesVertexColors ? look.Mesh.colors32 : new Color32[0];
            indices = look.Mesh.GetTriangles(look.Submesh);
            tiling = look.Tiling;
            offset = look.Offset;
            cutoff = look.Cutoff;
        }

        public byte[] Encode()
        {
            List<int> used = Renumber();
            bool hasCutoff = cutoff != ShaderTraits.UsualCutoff;
            var writer = new ByteWriter(13 + 36 * used.Count + 4 * indices.Length);
            writer.U32(used.Count);
            writer.U32(indices.Length);
            writer.U8((normals.Length > 0 ? HasNormals : 0)
                | (uvs.Length > 0 ? HasUvs : 0)
                | (colors.Length > 0 ? HasColors : 0)
                | (hasCutoff ? HasCutoff : 0));
            foreach (int vertex in used) Write(writer, positions[vertex]);
            if (normals.Length > 0) used.ForEach(vertex => Write(writer, normals[vertex]));
            if (uvs.Length > 0) used.ForEach(vertex => WriteUv(writer, uvs[vertex]));
            if (colors.Length > 0) used.ForEach(vertex => writer.U32(Conversions.ToBits(colors[vertex])));
            foreach (int index in indices) writer.U32(index);
            if (hasCutoff) writer.Float(Finite(cutoff));
            return writer.ToArray();
        }

        /// <summary>Leaves out the other submeshes' vertices.</summary>
        /// <returns>The mesh's number for each vertex that is left.</returns>
        List<int> Renumber()
        {
            var used = new List<int>();
            var placePlusOne = new int[positions.Length];
            for (int i = 0; i < indices.Length; i++)
            {
                int vertex = indices[i];
                if (placePlusOne[vertex] == 0)
                {
                    used.Add(vertex);
                    placePlusOne[vertex] = used.Count;
                }
                indices[i] = placePlusOne[vertex] - 1;
            }
            return used;
        }

        void WriteUv(ByteWriter writer, Vector2 uv)
        {
            writer.Float(Finite(uv.x * tiling.x + offset.x));
            writer.Float(Finite(uv.y * tiling.y + offset.y));
        }

        static void Write(ByteWriter writer, Vector3 vector)
        {
            writer.Float(Finite(vector.x));
            writer.Float(Finite(vector.y));
            writer.Float(Finite(vector.z));
        }

        // One bad normal should not cost the whole mesh.
        static float Finite(float value) => RigidPose.IsFinite(value) ? value : 0;
    }
}
