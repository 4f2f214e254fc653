namespace NrealObserver
{
    using NrealObserver.Core;

    /// <summary>A look's assets, held until it is released. By then the app may have destroyed the originals.</summary>
    internal sealed class CapturedLook
    {
        public MaterialFlags Flags;
        public string MeshKey, TextureKey;
        public string MeshName, TextureName;
        public Asset Mesh, Texture; // either may be null
        public bool IsTextureChanging;

        public bool IsSettled => (Mesh == null || Mesh.IsSettled) && (Texture == null || Texture.IsSettled);
        public bool HasMesh => Mesh != null && Mesh.Problem == null;
        public string MeshProblem => Describe("mesh", MeshName, Mesh?.Problem);

        public string TextureProblem
        {
            get
            {
                string problem = Texture?.Problem ?? (IsTextureChanging ? "is sent as one still" : null);
                return Describe("texture", TextureName, problem);
            }
        }

        static string Describe(string kind, string name, string problem)
        {
            return problem == null ? null : name == "" ? $"its {kind} {problem}" : $"its {kind} '{name}' {problem}";
        }
    }
}
