#pragma warning disable 618 // newer Unity prefers NamedBuildTarget, which 2018 lacks
namespace NrealObserver
{
    using System.Collections.Generic;
    using System.Linq;
    using UnityEditor;
    using UnityEngine;

    /// <summary>
    /// Keeps the scripting symbols in step with the project's NRSDK. It reads the SDK's source, not its types:
    /// after a move to an older SDK nothing compiles until the symbols have gone.
    /// </summary>
    internal sealed class SdkSymbol : AssetPostprocessor
    {
        const string Tracker = "NRHMDPoseTracker", Hand = "HandState";
        const string Encoder = "NativeEncoder", Session = "NRSessionManager", Device = "NRDevice";

        static readonly string[] scripts = { Tracker, Hand, Encoder, Session, Device };

        [InitializeOnLoadMethod]
        static void OnLoad() => EditorApplication.delayCall += Update;

        static void OnPostprocessAllAssets(string[] imported, string[] deleted, string[] moved, string[] movedFrom)
        {
            if (imported.Any(path => scripts.Any(script => IsScript(path, script)))) Update();
        }

        static void Update()
        {
            string tracker = SourceOf(Tracker);
            if (tracker == "") return; // with no source to go by, a symbol that was set by hand stays
            bool is19 = SourceOf(Encoder).Contains("gInstance") && SourceOf(Session).Contains("TrackingSubSystem");
            Set(SdkTraits.HandsSymbol, SourceOf(Hand).Contains("isPinching"));
            Set(SdkTraits.Sdk19Symbol, is19);
            Set(SdkTraits.WearSymbol, !is19 && SourceOf(Device).Contains("event GlassesEvent OnGlassesStateChanged"));
            Set(SdkTraits.Sdk110Symbol, tracker.Contains("OnWorldPoseReset"));
        }

        static void Set(string name, bool isWanted)
        {
            Set(BuildTargetGroup.Android, name, isWanted);
            Set(BuildTargetGroup.Standalone, name, isWanted); // for the emulator
        }

        static void Set(BuildTargetGroup group, string name, bool isWanted)
        {
            List<string> symbols = PlayerSettings.GetScriptingDefineSymbolsForGroup(group).Split(';')
                .Select(symbol => symbol.Trim()).Where(symbol => symbol != "").ToList();
            if (symbols.Contains(name) == isWanted) return; // as each change compiles everything again
            if (isWanted) symbols.Add(name);
            else symbols.RemoveAll(symbol => symbol == name);
            PlayerSettings.SetScriptingDefineSymbolsForGroup(group, string.Join(";", symbols));
            Debug.Log($"NrealObserver: {(isWanted ? "set" : "cleared")} {name} for {group}.");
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
