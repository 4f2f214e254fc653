namespace NrealObserver
{
    using NRKernal;

    /// <summary>Finds out why looking at the anchor picture would not help.</summary>
    internal static class SightingProblems
    {
        /// <returns>The cause and the fix, or null.</returns>
        public static string Of(Observer observer)
        {
            if (!Glasses.TracksPosition)
            {
                return "The glasses track only rotation, so they cannot see the anchor picture. " +
                    "Use glasses with 6DoF, and set Tracking Type to 6Dof on the NRCameraRig.";
            }
            NRSessionBehaviour session = NRSessionManager.Instance.NRSessionBehaviour;
            NRSessionConfig config = session == null ? null : session.SessionConfig;
            if (config == null) return null;
            if (config.ImageTrackingMode == TrackableImageFindingMode.DISABLE)
            {
                return "Image tracking is off in the app. Set Image Tracking Mode to Enable on its NRSessionConfig.";
            }
            if (config.TrackingImageDatabase == null)
            {
                return "The app's NRSessionConfig has no Tracking Image Database. Make one from anchor-picture.jpg.";
            }
            if (!observer.FindAnchorPicture) return null;
            if (observer.AnchorPictureIndex < 0 || observer.AnchorPictureIndex >= config.TrackingImageDatabase.Count)
            {
                return "The app's Tracking Image Database has no picture at the Observer's Anchor Picture Index.";
            }
            if (PictureFinder.IsPossible || observer.AnchorPicture != null) return null;
            return "With this NRSDK, the shim cannot look for pictures unnoticed. " +
                "Set Observer.Instance.AnchorPicture in the app.";
        }
    }
}
