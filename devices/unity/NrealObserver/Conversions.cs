namespace NrealObserver
{
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>From Unity's types to the core's. The axes stay Unity's: the service converts them.</summary>
    internal static class Conversions
    {
        public static RigidPose ToPose(Vector3 position, Quaternion rotation)
        {
            return new RigidPose(position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w);
        }

        public static RigidPose WorldPose(Transform transform) => ToPose(transform.position, transform.rotation);

        public static Scale ToScale(Vector3 scale) => new Scale(scale.x, scale.y, scale.z);

        public static uint ToBits(Color32 color) => (uint)(color.r | color.g << 8 | color.b << 16 | color.a << 24);
    }
}
