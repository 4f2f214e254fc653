namespace NrealObserver
{
    using System;
    using System.Collections.Generic;
    using System.Threading;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Sends layers by read-back and JPEG, in order, and one at a time.</summary>
    internal sealed class JpegSender : ILayerSender
    {
        const int MaxReading = 2, MaxQuality = 85, MinQuality = 45, QualityStep = 20;

        struct Job
        {
            public Readback Readback;
            public ViewConnection Connection;
            public LayerHeader Layer;
        }

        readonly Queue<Job> reading = new Queue<Job>();
        readonly Stack<Readback> spare = new Stack<Readback>();
        Readback next, sending;
        volatile bool isWorkerBusy;
        volatile Exception failure;
        volatile int quality = MaxQuality;

        public bool IsBusy => reading.Count >= MaxReading || (reading.Count > 0 && reading.Peek().Readback.IsDone);

        public RenderTexture TargetFor(int width)
        {
            while (next == null || next.Target.width != width)
            {
                next?.Dispose();
                next = spare.Count > 0 ? spare.Pop() : new Readback(width, FramePacker.PackedHeightOf(width));
            }
            return next.Target;
        }

        public void Send(ViewConnection connection, LayerHeader layer)
        {
            next.Begin();
            reading.Enqueue(new Job { Readback = next, Connection = connection, Layer = layer });
            next = null;
            Update();
        }

        public void Update()
        {
            if (isWorkerBusy) return;
            if (failure != null) Faults.Report(failure);
            failure = null;
            if (sending != null) spare.Push(sending);
            sending = null;
            if (reading.Count > 0 && reading.Peek().Readback.IsDone) HandToWorker(reading.Dequeue());
        }

        public void Stop()
        {
            while (reading.Count > 0) reading.Dequeue().Readback.Dispose();
            while (spare.Count > 0) spare.Pop().Dispose();
            next?.Dispose();
            sending?.Dispose(); // the worker uses only its managed bytes
            next = sending = null;
            quality = MaxQuality;
        }

        public void Dispose() => Stop();

        void HandToWorker(Job job)
        {
            sending = job.Readback;
            Func<byte[]> compress = sending.Compress(quality);
            isWorkerBusy = true;
            ThreadPool.QueueUserWorkItem(_ =>
            {
                try
                {
                    bool hasFit = job.Connection.SendJpeg(job.Layer, compress());
                    if (!hasFit) quality = Math.Max(MinQuality, quality - QualityStep);
                }
                catch (Exception error) // one that left the thread could end the app
                {
                    failure = error;
                }
                isWorkerBusy = false;
            });
        }
    }
}
