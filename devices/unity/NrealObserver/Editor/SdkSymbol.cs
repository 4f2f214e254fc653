#pragma warning disable 618 // newer Unity prefers NamedBuildTarget, which 2018 lacks
namespace NrealObserver
{
    using System.Collections.Generic;
    using System.Linq;
    using UnityEditor;
    using UnityEngine;

    /// <summary>
    /// Keeps the scripting symbol in step with the project's NRSDK. It reads the SDK's source, not its types:
    /// after a move to an older SDK nothing compiles until the symbol has gone.
    /// </summary>
    internal sealed class SdkSymbol : AssetPostprocessor
    {
        const string Tracker = "NRHMDPoseTracker";

        [InitializeOnLoadMethod]
        static void OnLoad() => EditorApplication.delayCall += Update;

        static void OnPostprocessAllAssets(string[] imported, string[] deleted, string[] moved, string[] movedFrom)
        {
            if (imported.Any(path => IsScript(path, Tracker))) Update();
        }

        static void Update()
        {
            string tracker = SourceOf(Tracker);
            if (tracker == "") return; // with no source to go by, a symbol that was set by hand stays
            bool isWanted = tracker.Contains("OnWorldPoseReset") && SourceOf("HandState").Contains("isPinching");
            Set(BuildTargetGroup.Android, isWanted);
            Set(BuildTargetGroup.Standalone, isWanted); // for the emulator
        }

        static void Set(BuildTargetGroup group, bool isWanted)
        {
            List<string> symbols = PlayerSettings.GetScriptingDefineSymbolsForGroup(group).Split(';')
                .Select(symbol => symbol.Trim()).Where(symbol => symbol != "").ToList();
            if (symbols.Contains(SdkTraits.Symbol) == isWanted) return; // as each change compiles everything again
            if (isWanted) symbols.Add(SdkTraits.Symbol);
            else symbols.RemoveAll(symbol => symbol == SdkTraits.Symbol);
            PlayerSettings.SetScriptingDefineSymbolsForGroup(group, string.Join(";", symbols));
            Debug.Log($"NrealObserver: {(isWanted ? "set" : "cleared")} {SdkTraits.Symbol} for {group}.");
        }

        static string SourceOf(string script)
        {
            return string.Concat(AssetDatabase.FindAssets($"{script} t:MonoScript")
                .Select(guid => AssetDatabase.GUIDToAssetPath(guid))
                .Where(path => IsScript(path, script))
                .Select(path => AssetDatabase.LoadAssetAtPath<MonoScript>(path))
                .Where(source => source != null)
                .Select(source => source.text));
        }

        static bool IsScript(string path, string script) => System.IO.Path.GetFileName(path) == script + ".cs";
    }
}
