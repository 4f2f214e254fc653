using System;
using System.Collections.Generic;
using System.Linq;
using NrealObserver;
using NrealObserver.Core;
using NRKernal;
using UnityEngine;
using UnityEngine.Rendering;

static partial class Commands
{
    public static void HideLayer(int layer) => Observer.Instance.HiddenLayers = 1 << layer;
    public static void ShowOnlyToSpectators(int mask) => Observer.Instance.SpectatorOnlyLayers = mask;
    public static void SendAppView(bool isOn) => Observer.Instance.SendAppView = isOn;
    public static void SendSound(bool isOn) => Observer.Instance.SendSound = isOn;
    public static void PutOnLayer(GameObject thing, int layer) => thing.layer = layer;
    public static int WearerMask() => NRSessionManager.Instance.NRHMDPoseTracker.rightCamera.cullingMask;
    public static void BlindWearerTo(int layer) => NRSessionManager.Instance.NRHMDPoseTracker.leftCamera.cullingMask &= ~(1 << layer);
    public static void UseLinearLight() => QualitySettings.activeColorSpace = ColorSpace.Linear;
    public static void UseUrp() => GraphicsSettings.renderPipelineAsset = new RenderPipelineAsset();
    public static void RunInEditor() => Application.platform = RuntimePlatform.LinuxEditor;
    public static void BreakAsyncReadback() => AsyncGPUReadback.StubFails = true;
    public static void DeleteResources() => Resources.StubFolder = "";
    public static void SetDrawingCost(float msPerMegapixel) => Camera.StubMsPerMegapixel = msPerMegapixel;
    public static int CountReadbacks() => AsyncGPUReadback.StubRequests;
    public static bool HasStalled() => Texture2D.StubStalls > 0;
    public static bool HasCompressedOnMainThread() => ImageConversion.StubOnMainThread > 0;
    public static int CountCameras() => Resources.FindObjectsOfTypeAll<Camera>().Length;
    public static int CountRenderTextures() => Resources.FindObjectsOfTypeAll<RenderTexture>().Length;
    public static void DestroyObserver() => UnityEngine.Object.Destroy(Observer.Instance);

    /// <summary>A sphere of that radius, whose mesh the shim cannot read.</summary>
    public static void AddBall(GameObject thing, float radius, string shader, Color color)
    {
        const int Rings = 12, Around = 24;
        var vertices = new List<Vector3>();
        var indices = new List<int>();
        for (int i = 0; i < (Rings + 1) * Around; i++)
        {
            double down = Math.PI * (i / Around) / Rings, turn = 2 * Math.PI * i / Around, across = radius * Math.Sin(down);
            vertices.Add(new Vector3((float)(across * Math.Cos(turn)), (float)(radius * Math.Cos(down)), (float)(across * Math.Sin(turn))));
            int next = i / Around * Around + (i + 1) % Around;
            if (i < Rings * Around) indices.AddRange(new[] { i, next, i + Around, next, next + Around, i + Around });
        }
        var mesh = new Mesh { vertices = vertices.ToArray() };
        mesh.SetTriangles(indices.ToArray(), 0);
        mesh.UploadMeshData(true);
        thing.AddComponent<MeshFilter>().sharedMesh = mesh;
        thing.AddComponent<MeshRenderer>().sharedMaterials = new[] { new Material(ShaderNamed(shader)) { color = color } };
    }

    public static void AddListener(GameObject thing) => thing.AddComponent<AudioListener>();
    public static void AddAudioSource(GameObject thing) => thing.AddComponent<AudioSource>();
    public static void ChangeSampleRate(int rate) => AudioSettings.StubChangeRate(rate);
    public static int CountScriptsOn(GameObject thing) => thing.transform.GetComponents<MonoBehaviour>().Length;

    /// <summary>Mixes blocks whose channel c holds (c + 1) times the level. Gives the times around that, and the bytes allocated.</summary>
    public static string Mix(float level, int channels, int blocks)
    {
        float[] block = Enumerable.Range(0, 480 * channels).Select(i => level * (i % channels + 1)).ToArray(), original = block.ToArray();
        long before = NrealObserver.Core.Clock.Now, allocated = AudioSettings.StubMix(block, channels, blocks);
        if (!block.SequenceEqual(original)) Console.WriteLine("warning the wearer's sound was changed");
        return $"{before} {NrealObserver.Core.Clock.Now} {allocated}";
    }

    /// <summary>The times given to blocks of 10 ms that are mixed four at once, by a sound card whose clock is off.</summary>
    public static string TimeBursts(int blocks, double drift)
    {
        var encoder = new SoundEncoder(48000, 30000);
        return string.Join(" ", Enumerable.Range(0, blocks).Select(i =>
            BitConverter.ToInt64(encoder.Encode((long)(i / 4 * 40000 * (1 + drift)), new float[960], 2).Bytes, 5)));
    }

    static readonly ViewBudget budget = new ViewBudget();

    /// <summary>
    /// Runs an app on a 60 Hz display, with 30 requests a second. A layer of 1280 pixels across costs layerMs, a
    /// smaller one less by its area, and that falls on the frame so many frames later. Gives each second's state.
    /// </summary>
    public static string RunBudget(int seconds, double appMs, double layerMs, int lateFrames = 0, bool isCongested = false)
    {
        var lines = new List<string>();
        var costs = new Queue<double>(new double[lateFrames]);
        double now = 0, layerDue = 0;
        for (int second = 1; second <= seconds; second++)
        {
            int frames = 0, layers = 0;
            for (; now < 1000 * second; frames++)
            {
                bool isDrawn = budget.MayDraw && now >= layerDue;
                if (isDrawn)
                {
                    layerDue = now + 1000.0 / budget.Rate - 1;
                    layers++;
                    budget.OnLayerDrawn();
                    if (isCongested && budget.WidthFor(1280) > 960) budget.OnLayerSkipped();
                }
                costs.Enqueue(isDrawn ? layerMs * Math.Pow(budget.WidthFor(1280) / 1280.0, 2) : 0);
                double frameMs = Math.Max(1000.0 / 60, appMs + costs.Dequeue());
                now += frameMs;
                budget.OnFrame(frameMs);
            }
            lines.Add($"{budget.WidthFor(1280)},{budget.Rate},{frames},{layers}");
        }
        return string.Join(" ", lines);
    }

#if STUB_NRSDK_1_9
    static NRKernal.Record.VideoEncoder appsEncoder;

    public static string EncoderOutput() => NRKernal.Record.NativeEncoder.StubOutput;
    public static void RemoveEncoderLibrary() => NRKernal.Record.NativeEncoder.StubIsMissing = true;

    /// <summary>The render thread gets to the start before the shim's LateUpdate, which is the worse order.</summary>
    public static void StartRecording()
    {
        appsEncoder = new NRKernal.Record.VideoEncoder();
        appsEncoder.Config(default(NRKernal.Record.CameraParameters));
        appsEncoder.EncodeConfig.SetOutPutPath("own.mp4");
        appsEncoder.Start();
        StubPlayer.RunRenderThread();
    }

    public static void StopRecording()
    {
        appsEncoder.Stop();
        appsEncoder.Release();
    }
#endif
}
