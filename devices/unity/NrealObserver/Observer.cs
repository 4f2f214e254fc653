namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using NRKernal;
    using UnityEngine;

    /// <summary>Add one to the first scene. It shows the app and its wearer to the spectators of nreal-observer.</summary>
    [AddComponentMenu("Nreal Observer/Observer")]
    [DisallowMultipleComponent]
    [DefaultExecutionOrder(-32000)] // before the app's own Awake and OnEnable, where it subscribes
    public sealed class Observer : MonoBehaviour
    {
        const string DeviceIdKey = "NrealObserver.DeviceId";
        const int GoodbyeWaitMs = 100;

        [Tooltip("The laptop, as HOST or HOST:PORT. Leave it empty to find the laptop by discovery.")]
        public string Address = "";

        [Tooltip("Where the discovery datagram goes, as HOST or HOST:PORT.")]
        public string DiscoveryAddress = "255.255.255.255:1989";

        [Tooltip("The anchor picture's place in the TrackingImageDatabase, from 0.")]
        public int AnchorPictureIndex;

        [Tooltip("Turn this off if the app's own script sets AnchorPicture.")]
        public bool FindAnchorPicture = true;

        [Header("App view")]
        [Tooltip("Let the app draw the spectators' view. Without it, they see only the meshes of Observed Objects.")]
        public bool SendAppView = true;

        [Tooltip("Send the app's own sound with the view. The microphone is never sent.")]
        public bool SendSound = true;

        [Tooltip("Layers that spectators do not see.")]
        public LayerMask HiddenLayers;

        [Tooltip("Layers that only spectators see. They are taken out of the wearer's cameras.")]
        public LayerMask SpectatorOnlyLayers;

        [Tooltip("Turn this off if NRSDK's encoder misbehaves. The view then goes as JPEG, which costs more.")]
        public bool UseHardwareEncoder = true;

        Client client;
        Sampler sampler;
        ObserverLoop loop;
        bool isPaused;

        /// <summary>Set before the app's scripts in its scene awake, and null after it is destroyed.</summary>
        public static Observer Instance { get; private set; }

        /// <summary>The dashboard called this method on the headset.</summary>
        public event Action<string> Called;

        /// <summary>The tracked anchor picture. The app sets it if FindAnchorPicture is off.</summary>
        public NRTrackableImage AnchorPicture { get; set; }

        public Sharing Sharing => client.Sharing;
        public string DeviceId => client.Identity.DeviceId;
        public bool IsConnected => client.IsConnected;

        /// <summary>Why it is not connected, such as a laptop with another pairing key, or null.</summary>
        public string ConnectionProblem => client.Problem;

        /// <summary>The service cannot place this headset until the wearer looks at the anchor picture.</summary>
        public bool IsSightingWanted => client.IsSightingWanted;

        /// <summary>Batches of poses given up after more than a minute without the service.</summary>
        public long DroppedBatches => client.DroppedBatches;

        /// <summary>Sharing messages, calls and blocks of sound that found their queue full.</summary>
        public long DroppedMessages => client.DroppedMessages;

        /// <summary>The headset is connected and on air, so that it may start and stop takes.</summary>
        public bool CanRecord => client.Takes.MayAsk;

        /// <summary>The laptop is recording or finishing a take, whoever started it. False unless CanRecord.</summary>
        public bool IsRecording => client.Takes.IsRunning;

        /// <summary>Asks the laptop to start a take. IsRecording becomes true once it has.</summary>
        /// <param name="name">The take's name, such as the visitor's.</param>
        /// <param name="seconds">The take stops by itself after this long. 0 asks for no limit.</param>
        /// <returns>False if nothing was sent, as when CanRecord is false.</returns>
        public bool StartRecording(string name = null, float seconds = 0) => client.Takes.Start(name, seconds);

        /// <summary>Asks the laptop to stop the take.</summary>
        /// <returns>False if nothing was sent, as when CanRecord is false.</returns>
        public bool StopRecording() => client.Takes.Stop();

        /// <summary>Call it whenever the app moves the world's origin, as with NRSessionManager.Recenter.</summary>
        public void ReportRecenter() => sampler.Origin.ReportJump();

        internal void Connect() => client.Connect(new ServiceFinder(Address, DiscoveryAddress));
        internal void DeliverReceived() => client.DeliverReceived();
        internal void Sample() => sampler.OnFrame(Clock.Now);
        internal void SayGoodbye() => client.Close(GoodbyeWaitMs);

        void Awake()
        {
            if (Instance != null) // its scene was loaded again
            {
                enabled = false;
                Destroy(this);
                return;
            }
            client = new Client(new Identity(StoredDeviceId()) { Key = PairingKey.Hex }, Faults.Report);
            client.Called += DeliverCall;
            sampler = new Sampler(this, client);
            Instance = this;
            // Keeping an object that has other duties across scenes would change the app.
            bool isOnlyComponent = GetComponents<Component>().Length == 2; // beside the transform
            if (isOnlyComponent && transform.parent == null && transform.childCount == 0) DontDestroyOnLoad(gameObject);
            loop = gameObject.AddComponent<ObserverLoop>();
            loop.Observer = this;
            loop.enabled = enabled;
        }

        void OnEnable()
        {
            if (loop != null) loop.enabled = true;
        }

        void OnDisable()
        {
            if (loop != null) loop.enabled = false;
            sampler?.View.Suspend();
        }

        void OnApplicationPause(bool paused)
        {
            if (isPaused && !paused) ReportRecenter(); // tracking starts afresh
            if (paused) sampler?.View.Suspend();
            if (paused) sampler?.Wear.Forget();
            isPaused = paused;
        }

        void OnDestroy()
        {
            if (client == null) return;
            Instance = null;
            Destroy(loop);
            client.Close(0);
            sampler.Dispose();
        }

        void DeliverCall(int id, string method)
        {
            if (id == 0) Called?.Invoke(method);
            else sampler.Objects.DeliverCall(id, method);
        }

        static string StoredDeviceId()
        {
            string id = PlayerPrefs.GetString(DeviceIdKey, "");
            if (Identity.IsDeviceId(id)) return id;
            id = Identity.NewDeviceId();
            PlayerPrefs.SetString(DeviceIdKey, id);
            PlayerPrefs.Save(); // Android often ends an app without letting it save
            return id;
        }
    }
}
