using System;
using System.Linq;
using System.Text;
using NrealObserver;
using NrealObserver.Core;
using UnityEngine;

class Subscriber : MonoBehaviour
{
    void Awake() => Console.WriteLine($"awake {Observer.Instance != null && Observer.Instance.Sharing != null}");

    void LateUpdate() => transform.localPosition = Vector3.one;
}

// It has the fields of the flock in MRTK's Surfaces sample.
class Flock : MonoBehaviour
{
    public Mesh BoidMesh = null;
    public Matrix4x4[] BoidMatrices = null;
}

static partial class Commands
{
    public static void Connect(string address) => AddObserver().Address = address;
    public static void Discover(string address) => AddObserver().DiscoveryAddress = address;
    public static bool IsConnected() => Observer.Instance.IsConnected;
    public static string Problem() => Observer.Instance.ConnectionProblem;
    public static bool IsSightingWanted() => Observer.Instance.IsSightingWanted;
    public static void ReportRecenter() => Observer.Instance.ReportRecenter();
    public static void SetPause(int milliseconds) => Program.PauseMs = milliseconds;
    public static void ThrowOnCalls() => Observer.Instance.Called += method => { throw new Exception("The app's bug."); };

    public static bool CanRecord() => Observer.Instance.CanRecord;
    public static bool IsRecording() => Observer.Instance.IsRecording;
    public static bool StopTake() => Observer.Instance.StopRecording();

    public static string StartTake(string escapedName = null, float seconds = 0)
    {
        try
        {
            string name = escapedName == null ? null : Uri.UnescapeDataString(escapedName);
            return Observer.Instance.StartRecording(name, seconds).ToString();
        }
        catch (ArgumentOutOfRangeException error)
        {
            return $"bad {error.ParamName}";
        }
    }

    public static void LoadSceneWithSubscriber(string address) => StubPlayer.LoadScene(() =>
    {
        var observer = new GameObject("Observer").AddComponent<Observer>();
        observer.Address = address;
        observer.DiscoveryAddress = "";
        new GameObject("Subscriber").AddComponent<Subscriber>().gameObject.AddComponent<ObservedObject>();
    });

    public static void HandPictureOver()
    {
        Observer.Instance.FindAnchorPicture = false;
        Observer.Instance.AnchorPicture = anchorPicture;
    }

    public static void SetPictureIndex(int index) => Observer.Instance.AnchorPictureIndex = index;
    public static void ForgetPicture() => Observer.Instance.AnchorPicture = null;

    public static void RunFrames(int count)
    {
        for (int i = 0; i < count; i++) Program.RunFrame();
    }

    /// <summary>Runs one frame, and gives the shim's clock before and after it.</summary>
    public static string TimeFrame()
    {
        long before = NrealObserver.Core.Clock.Now;
        StubPlayer.RunFrame();
        return $"{before} {NrealObserver.Core.Clock.Now}";
    }

    public static long BytesAllocatedIn(int frames)
    {
        long before = GC.GetAllocatedBytesForCurrentThread();
        RunFrames(frames);
        return GC.GetAllocatedBytesForCurrentThread() - before;
    }

    public static void Create(string key) => Observer.Instance.Sharing.Create(key);
    public static void Unshare(string key) => Observer.Instance.Sharing.Destroy(Shared(key));
    public static bool SendRpc(string key, string method) => Observer.Instance.Sharing.SendRpc(Shared(key), method);

    public static void KeepSendingValues(string key, string text)
    {
        NetObject netObject = Shared(key);
        byte[] values = Encoding.UTF8.GetBytes(text);
        Program.EachFrame += () => Observer.Instance.Sharing.SendValues(netObject, values);
    }

    static NetObject Shared(string key) => Observer.Instance.Sharing.Objects.Single(shared => shared.Key == key);

    static Observer AddObserver()
    {
        var observer = new GameObject("Observer").AddComponent<Observer>();
        observer.DiscoveryAddress = ""; // so that no test can broadcast
        observer.Called += method => Console.WriteLine($"called app {method}");
        Sharing sharing = observer.Sharing;
        sharing.Created += shared => Console.WriteLine($"created {shared.Key} {shared.Id} {shared.IsMine}");
        sharing.Destroyed += shared => Console.WriteLine($"destroyed {shared.Key}");
        sharing.RpcReceived += (shared, method) => Console.WriteLine($"rpc {shared.Key} {method}");
        sharing.ValuesReceived += (shared, values) => Console.WriteLine($"values {shared.Key} {Hex(values.ToArray())}");
        return observer;
    }

    static string Hex(byte[] bytes) => BitConverter.ToString(bytes).Replace("-", "").ToLowerInvariant();
}
