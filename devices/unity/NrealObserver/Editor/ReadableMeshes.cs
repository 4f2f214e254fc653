namespace NrealObserver
{
    using System.Collections.Generic;
    using System.Linq;
    using UnityEditor;
    using UnityEngine;

    /// <summary>By default a build keeps an imported mesh only on the GPU, out of the shim's reach.</summary>
    public static class ReadableMeshes
    {
        [MenuItem(MenuPaths.MakeMeshesReadable)]
        public static void MakeTaggedMeshesReadable()
        {
            int changed = 0;
            var paths = new HashSet<string>(Tags().SelectMany(MeshesUnder).Select(m => AssetDatabase.GetAssetPath(m)));
            foreach (string path in paths)
            {
                var importer = string.IsNullOrEmpty(path) ? null : AssetImporter.GetAtPath(path) as ModelImporter;
                if (importer == null || importer.isReadable) continue;
                importer.isReadable = true;
                importer.SaveAndReimport();
                changed++;
            }
            Debug.Log($"NrealObserver: models made readable, for the open scenes and all prefabs: {changed}.");
            foreach (string problem in Tags().SelectMany(Preflight.ProblemsOf).Distinct())
            {
                Debug.LogWarning($"NrealObserver: {problem}");
            }
        }

        static IEnumerable<ObservedObject> Tags()
        {
            IEnumerable<ObservedObject> inPrefabs = AssetDatabase.FindAssets("t:Prefab")
                .Select(guid => AssetDatabase.LoadAssetAtPath<GameObject>(AssetDatabase.GUIDToAssetPath(guid)))
                .Where(prefab => prefab != null)
                .SelectMany(prefab => prefab.GetComponentsInChildren<ObservedObject>(true));
            return Resources.FindObjectsOfTypeAll<ObservedObject>().Concat(inPrefabs);
        }

        static IEnumerable<Mesh> MeshesUnder(ObservedObject tag)
        {
            return tag.GetComponentsInChildren<MeshFilter>(true).Select(filter => filter.sharedMesh)
                .Concat(tag.GetComponentsInChildren<SkinnedMeshRenderer>(true).Select(skin => skin.sharedMesh))
                .Where(mesh => mesh != null);
        }
    }
}
