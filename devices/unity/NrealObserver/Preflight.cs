namespace NrealObserver
{
    using System.Collections.Generic;
    using UnityEngine;

    /// <summary>What can be told without running the app. It is public for the Editor folder's assembly.</summary>
    public static class Preflight
    {
        /// <summary>How spectators will see it differently from the wearer, one line for each way.</summary>
        public static IEnumerable<string> ProblemsOf(ObservedObject tag)
        {
            string key = tag.ChooseKey();
            if (tag.GetComponentsInChildren<Canvas>(true).Length > 0) yield return ObjectFollower.CanvasNote(key);
            if (ScriptedDrawing.IsUnder(tag.transform)) yield return ScriptedDrawing.NoteOf(key);
            foreach (Renderer renderer in tag.GetComponentsInChildren<Renderer>(true))
            {
                foreach (string problem in ProblemsOf(renderer))
                {
                    if (problem != null) yield return $"{RendererFollower.LabelOf(renderer, key)}: {problem}.";
                }
            }
        }

        static IEnumerable<string> ProblemsOf(Renderer renderer)
        {
            var source = new MeshSource(renderer);
            yield return source.Problem;
            if (source.Mesh == null && !(renderer is SkinnedMeshRenderer)) yield break;
            foreach (Material material in renderer.sharedMaterials)
            {
                if (material == null) continue;
                ShaderTraits shader = ShaderTraits.Of(material);
                yield return shader.Problem;
                yield return shader.GlowProblemOf(material);
            }
        }
    }
}
