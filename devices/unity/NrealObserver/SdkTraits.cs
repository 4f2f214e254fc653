namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using System.Reflection;
    using NRKernal;

    /// <summary>What this NRSDK does. It looks only for members that the SDK itself uses, which IL2CPP keeps.</summary>
    public static class SdkTraits
    {
        public const string HandsSymbol = "NREAL_OBSERVER_HANDS", WearSymbol = "NREAL_OBSERVER_WEAR_EVENT";
        public const string Sdk19Symbol = "NREAL_OBSERVER_NRSDK_1_9", Sdk110Symbol = "NREAL_OBSERVER_NRSDK_1_10";

        /// <summary>Where the SDK has this method, GetCenterPose calls it, and so has applied the rig's pose.</summary>
        internal static readonly bool ArePicturesInWorld = Has("NRKernal.ConversionUtility", "ApiWorldToUnityWorld");

        /// <summary>What this build leaves out although the SDK has it, or null.</summary>
        internal static string Problem
        {
            get
            {
                var losses = new List<string>();
#if !NREAL_OBSERVER_HANDS
                if (Has("NRKernal.HandState", "isPinching")) losses.Add($"{HandsSymbol} for hands");
#endif
#if !NREAL_OBSERVER_NRSDK_1_9
                bool hasEncoder = Has("NRKernal.Record.NativeEncoder", "gInstance");
                if (hasEncoder) losses.Add($"{Sdk19Symbol} for the hardware encoder");
#endif
#if !NREAL_OBSERVER_NRSDK_1_10
                if (Has("NRKernal.NRHMDPoseTracker", "OnWorldPoseReset")) losses.Add($"{Sdk110Symbol} for recentres");
#endif
#if !NREAL_OBSERVER_NRSDK_1_9 && !NREAL_OBSERVER_WEAR_EVENT
                bool hasSensor = !hasEncoder && Has("NRKernal.NRDevice", "OnGlassesStateChanged");
                if (hasSensor) losses.Add($"{WearSymbol} for the wearing sensor");
#endif
                return losses.Count == 0 ? null : $"Add to Scripting Define Symbols: {string.Join(", ", losses)}.";
            }
        }

        static bool Has(string typeName, string member)
        {
            // NonPublic finds the field behind an event whose accessors were stripped.
            const BindingFlags Any =
                BindingFlags.Static | BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic;
            Type type = typeof(NRHMDPoseTracker).Assembly.GetType(typeName);
            return type != null && type.GetMember(member, Any).Length > 0;
        }
    }
}
