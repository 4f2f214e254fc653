namespace NrealObserver
{
    /// <summary>Outside the Editor folder, as the dashboard's notes name these.</summary>
    public static class MenuPaths
    {
        public const string MakeMeshesReadable = "Tools/Nreal Observer/Make Tagged Meshes Readable";
    }
}
