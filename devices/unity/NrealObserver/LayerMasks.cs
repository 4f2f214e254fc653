namespace NrealObserver
{
    using NRKernal;
    using UnityEngine;

    /// <summary>Which of Unity's layers the wearer and the spectators see.</summary>
    internal sealed class LayerMasks
    {
        const int Everything = -1;

        readonly Observer observer;
        readonly Camera[] cameras = new Camera[3];
        readonly int[] taken = new int[3]; // from each of those cameras' masks

        public LayerMasks(Observer observer)
        {
            this.observer = observer;
        }

        /// <summary>For the wearer's own view, as it is shown to spectators.</summary>
        public int FromHead { get; private set; } = Everything;

        public int Spectator { get; private set; } = Everything;

        /// <summary>
        /// NRSDK's cameras see every layer, so this takes those that are only for spectators out of them.
        /// </summary>
        public void Update(long now)
        {
            NRHMDPoseTracker tracker = NRSessionManager.Instance.NRHMDPoseTracker;
            if (tracker != null)
            {
                Exclude(0, tracker.leftCamera, observer.SpectatorOnlyLayers);
                Exclude(1, tracker.centerCamera, observer.SpectatorOnlyLayers);
                Exclude(2, tracker.rightCamera, observer.SpectatorOnlyLayers);
            }
            Camera wearer = Glasses.Camera;
            FromHead = (wearer == null ? Everything : wearer.cullingMask) & ~observer.HiddenLayers;
            Spectator = (FromHead | observer.SpectatorOnlyLayers) & ~observer.HiddenLayers;
        }

        public void RestoreCameras()
        {
            for (int i = 0; i < cameras.Length; i++) Exclude(i, cameras[i], 0);
        }

        void Exclude(int index, Camera camera, int layers)
        {
            if (camera != cameras[index]) taken[index] = 0;
            cameras[index] = camera;
            if (camera == null || (layers | taken[index]) == 0) return;
            int ownMask = camera.cullingMask | taken[index];
            taken[index] = ownMask & layers;
            camera.cullingMask = ownMask & ~layers;
        }
    }
}
