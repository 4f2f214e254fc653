namespace NrealObserver
{
    /// <summary>
    /// The secret that this app shares with its laptops. 'nreal-observer shim' writes it here, and
    /// 'nreal-observer pair PairingKey.cs' gives it to another laptop. Do not publish this file.
    /// With a blank key, the app sends its meshes to any service that answers.
    /// </summary>
    internal static class PairingKey
    {
        public static readonly string Hex = "";
    }
}
