namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using System.Linq;
    using System.Reflection;
    using UnityEngine;

    /// <summary>
    /// Graphics.DrawMeshInstanced leaves no trace in the scene, so this goes by the fields that such a script needs.
    /// </summary>
    internal static class ScriptedDrawing
    {
        const BindingFlags Fields = BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic;

        static readonly Dictionary<Type, bool> known = new Dictionary<Type, bool>();
        static readonly List<MonoBehaviour> scripts = new List<MonoBehaviour>();

        public static string NoteOf(string key) =>
            $"{key}: a script seems to use Graphics.DrawMeshInstanced, which is not sent.";

        public static bool IsUnder(Transform root)
        {
            root.GetComponentsInChildren(true, scripts);
            foreach (MonoBehaviour script in scripts)
            {
                if (script != null && DrawsInstances(script.GetType())) return true;
            }
            return false;
        }

        static bool DrawsInstances(Type script)
        {
            bool draws;
            if (known.TryGetValue(script, out draws)) return draws;
            List<Type> types = script.GetFields(Fields).Select(field => field.FieldType).ToList();
            return known[script] = types.Contains(typeof(Mesh))
                && (types.Contains(typeof(Matrix4x4[])) || types.Contains(typeof(List<Matrix4x4>)));
        }
    }
}
