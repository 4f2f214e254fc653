namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using UnityEngine;

    /// <summary>Logs each exception once, as one that recurs every frame would slow the app down.</summary>
    internal static class Faults
    {
        const int MaxLogged = 32;

        static readonly HashSet<string> logged = new HashSet<string>();

        public static void Report(Exception error)
        {
            if (logged.Count < MaxLogged && logged.Add(error.Message)) Debug.LogWarning($"NrealObserver: {error}");
        }
    }
}
