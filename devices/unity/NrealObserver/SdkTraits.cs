namespace NrealObserver
{
    using System;
    using System.Reflection;
    using NRKernal;

    /// <summary>What this NRSDK does. It looks only for members that the SDK itself uses, which IL2CPP keeps.</summary>
    public static class SdkTraits
    {
        public const string Symbol = "NREAL_OBSERVER_NRSDK_1_10";

        /// <summary>Where the SDK has this method, GetCenterPose calls it, and so has applied the rig's pose.</summary>
        internal static readonly bool ArePicturesInWorld = Has("NRKernal.ConversionUtility", "ApiWorldToUnityWorld");

        /// <summary>What this build leaves out although the SDK has it, or null.</summary>
#if NREAL_OBSERVER_NRSDK_1_10
        internal static string Problem => null;
#else
        internal static string Problem => Has("NRKernal.NRHMDPoseTracker", "OnWorldPoseReset")
            ? $"Hands and NRSDK's own recentres are not sent. Add {Symbol} to Scripting Define Symbols."
            : null;
#endif

        static bool Has(string typeName, string member)
        {
            // NonPublic finds the field behind an event whose accessors were stripped.
            const BindingFlags AnyStatic = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;
            Type type = typeof(NRHMDPoseTracker).Assembly.GetType(typeName);
            return type != null && type.GetMember(member, AnyStatic).Length > 0;
        }
    }
}
