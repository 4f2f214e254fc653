namespace NrealObserver
{
    using System;
    using UnityEngine;

    /// <summary>
    /// MRTK's clipping box, which its scroll lists use. A mesh is shown whole or not at all, by its centre.
    /// </summary>
    internal static class Clipping
    {
        static readonly int matrixId = Shader.PropertyToID("_ClipBoxInverseTransform");
        static readonly int sideId = Shader.PropertyToID("_ClipBoxSide"); // 1 hides the inside, and -1 the outside

        public static bool Hides(Renderer renderer, Material material, MaterialPropertyBlock overrides)
        {
            float side = overrides.GetFloat(sideId);
            if (side == 0 || !material.IsKeywordEnabled("_CLIPPING_BOX")) return false;
            Vector3 inBox = overrides.GetMatrix(matrixId).MultiplyPoint3x4(renderer.bounds.center);
            bool isInside = Math.Max(Math.Abs(inBox.x), Math.Max(Math.Abs(inBox.y), Math.Abs(inBox.z))) <= 0.5f;
            return isInside == side > 0;
        }
    }
}
