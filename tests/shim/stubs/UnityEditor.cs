// Stand-ins for UnityEditor. Each mesh counts as imported from a model file with its own name, and there are no prefabs.
using System;
using System.Collections.Generic;
using UnityEngine;

namespace UnityEditor
{
    public sealed class MenuItem : Attribute { public MenuItem(string itemName) { } }

    public static class AssetDatabase
    {
        public static string GetAssetPath(UnityEngine.Object assetObject) => $"Assets/{assetObject.name}.fbx";
        public static string GetAssetPath(int instanceID) => "";
        public static string[] FindAssets(string filter) => new string[0];
        public static string GUIDToAssetPath(string guid) => guid;
        public static T LoadAssetAtPath<T>(string assetPath) where T : UnityEngine.Object => null;
    }

    public class AssetImporter : UnityEngine.Object
    {
        static readonly Dictionary<string, AssetImporter> importers = new Dictionary<string, AssetImporter>();

        public static AssetImporter GetAtPath(string path)
        {
            if (!importers.ContainsKey(path)) importers[path] = new ModelImporter { name = path };
            return importers[path];
        }

        public void SaveAndReimport() => Debug.Log($"reimported {name}");
    }

    public sealed class ModelImporter : AssetImporter { public bool isReadable { get; set; } }
}
