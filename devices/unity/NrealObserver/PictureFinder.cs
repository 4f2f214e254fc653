namespace NrealObserver
{
    using System.Collections.Generic;
    using System.Linq;
    using System.Reflection;
    using NRKernal;

    /// <summary>
    /// Lists the pictures that NRSDK tracks, unnoticed by the app. Any call of GetTrackables marks all New trackables
    /// as old, and the SDK has no other way to list them, so this takes those marks back.
    /// </summary>
    internal static class PictureFinder
    {
        const BindingFlags Fields = BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic;

        // The session has the manager from 1.9, and before that its native interface has.
        static readonly FieldInfo ownManagerField = FieldOf(typeof(NRSessionManager), "NRTrackableManager");
        static readonly FieldInfo nativeField =
            ownManagerField == null ? FieldOf(typeof(NRSessionManager), "NativeInterface") : null;
        static readonly FieldInfo managerField = ownManagerField ?? FieldOf(nativeField?.FieldType, "NRTrackableManager");
        static readonly FieldInfo newField = managerField?.FieldType.GetField("m_NewTrackables", Fields);
        static readonly FieldInfo oldField = managerField?.FieldType.GetField("m_OldTrackables", Fields);
        static readonly List<NRTrackableImage> images = new List<NRTrackableImage>();

        public static bool IsPossible =>
            newField?.FieldType == typeof(List<NRTrackable>) && oldField?.FieldType == typeof(HashSet<NRTrackable>);

        /// <returns>The picture with that index in the database, or null if it is not being tracked.</returns>
        public static NRTrackableImage Find(int index)
        {
            if (!IsPossible) return null;
            object session = NRSessionManager.Instance;
            object owner = nativeField == null ? session : nativeField.GetValue(session);
            object manager = owner == null ? null : managerField.GetValue(owner);
            if (manager == null) return null;

            var marked = (List<NRTrackable>)newField.GetValue(manager);
            var old = (HashSet<NRTrackable>)oldField.GetValue(manager);
            marked.Clear(); // of the app's last call, in case the SDK returns before it gets to that
            images.Clear();
            NRFrame.GetTrackables(images, NRTrackableQueryFilter.All);
            foreach (NRTrackable trackable in marked) old.Remove(trackable);

            foreach (NRTrackableImage image in images)
            {
                if (image.GetDataBaseIndex() == index && image.GetTrackingState() == TrackingState.Tracking) return image;
            }
            return null;
        }

        static FieldInfo FieldOf(System.Type owner, string typeName)
        {
            return owner?.GetFields(Fields).FirstOrDefault(field => field.FieldType.Name == typeName);
        }
    }
}
