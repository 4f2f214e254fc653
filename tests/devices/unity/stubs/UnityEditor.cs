// Stand-ins for UnityEditor. Each mesh counts as imported from a model file with its own name, and there are no prefabs.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using UnityEngine;

namespace UnityEditor
{
    public sealed class MenuItem : Attribute { public MenuItem(string itemName) { } }

    public sealed class InitializeOnLoadMethodAttribute : Attribute { }
    public sealed class MonoScript : UnityEngine.Object { public string text { get; internal set; } }
    public class AssetPostprocessor { }
    public enum BuildTargetGroup { Standalone = 1, Android = 7 }

    public static class EditorApplication
    {
        public delegate void CallbackFunction();
        public static CallbackFunction delayCall;
    }

    public static class PlayerSettings
    {
        static readonly Dictionary<BuildTargetGroup, string> symbols = new Dictionary<BuildTargetGroup, string>
        {
            { BuildTargetGroup.Standalone, "" }, { BuildTargetGroup.Android, "THE_APPS_OWN" },
        };

        public static class Android { public static bool forceInternetPermission { get; set; } }

        public static string GetScriptingDefineSymbolsForGroup(BuildTargetGroup targetGroup) => symbols[targetGroup];
        public static void SetScriptingDefineSymbolsForGroup(BuildTargetGroup targetGroup, string defines) => symbols[targetGroup] = defines;
    }

    // Reload and Import return Android's symbols afterwards.
    public static class StubEditor
    {
        internal static readonly Dictionary<string, MonoScript> Scripts = new Dictionary<string, MonoScript>();

        static IEnumerable<MethodInfo> Methods => Assembly.Load("Editor").GetTypes().SelectMany(type => type.GetMethods(BindingFlags.Static | BindingFlags.NonPublic));

        public static string Reload()
        {
            foreach (MethodInfo method in Methods.Where(m => m.IsDefined(typeof(InitializeOnLoadMethodAttribute)))) method.Invoke(null, null);
            EditorApplication.delayCall?.Invoke();
            EditorApplication.delayCall = null;
            return PlayerSettings.GetScriptingDefineSymbolsForGroup(BuildTargetGroup.Android);
        }

        public static bool RequiresInternet() => PlayerSettings.Android.forceInternetPermission;

        public static string Import(string path, string text)
        {
            Scripts[path] = new MonoScript { text = text };
            object[] paths = { new[] { path }, new string[0], new string[0], new string[0] };
            foreach (MethodInfo method in Methods.Where(m => m.Name == "OnPostprocessAllAssets")) method.Invoke(null, paths);
            return PlayerSettings.GetScriptingDefineSymbolsForGroup(BuildTargetGroup.Android);
        }
    }

    public static class AssetDatabase
    {
        public static string GetAssetPath(UnityEngine.Object assetObject) => $"Assets/{assetObject.name}.fbx";
        public static string GetAssetPath(int instanceID) => "";
        public static string[] FindAssets(string filter) => StubEditor.Scripts.Keys.Where(path => path.Contains(filter.Split(' ')[0])).ToArray();
        public static string GUIDToAssetPath(string guid) => guid;
        public static T LoadAssetAtPath<T>(string assetPath) where T : UnityEngine.Object => StubEditor.Scripts[assetPath] as T;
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
