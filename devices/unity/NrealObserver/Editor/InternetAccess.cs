namespace NrealObserver
{
    using UnityEditor;
    using UnityEngine;

    /// <summary>On Auto, a development build may use the network and a release build may not.</summary>
    internal static class InternetAccess
    {
        [InitializeOnLoadMethod]
        static void OnLoad() => EditorApplication.delayCall += Require;

        static void Require()
        {
            if (PlayerSettings.Android.forceInternetPermission) return;
            PlayerSettings.Android.forceInternetPermission = true;
            Debug.Log("NrealObserver: set Internet Access to Require in Player Settings.");
        }
    }
}
