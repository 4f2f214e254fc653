namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>Sends layers through the hardware encoder, with no read-back and no allocation.</summary>
    internal sealed class RtpSender : ILayerSender
    {
        readonly SdkEncoder encoder = new SdkEncoder();
        RenderTexture packed;
        ViewConnection streamingTo;
        long? uncommittedTime;
        bool hasFailed;

        public bool IsAvailable => !hasFailed && encoder.Exists && !encoder.IsWantedByApp;
        public bool IsBusy => false;

        /// <summary>
        /// The encoder keeps the first texture's native pointer, so there is one texture, of the largest size.
        /// </summary>
        public RenderTexture TargetFor(int width)
        {
            const int Width = ViewBudget.MaxWidth;
            if (packed == null) packed = Blitter.NewTarget(Width, FramePacker.PackedHeightOf(Width));
            return packed;
        }

        public void Send(ViewConnection connection, LayerHeader layer)
        {
            if (connection != streamingTo)
            {
                Stop();
                streamingTo = connection;
                try
                {
                    encoder.Start(packed, connection.RtpUrl);
                }
                catch (Exception error)
                {
                    Fail(error);
                    return;
                }
            }
            connection.QueueLayer(layer);
            uncommittedTime = layer.Time;
        }

        // The encoder reads the texture without waiting for the GPU, and starts on the render thread. So it is given
        // each picture a frame after that was drawn.
        public void Update()
        {
            if (!uncommittedTime.HasValue) return;
            try
            {
                encoder.Commit(packed, uncommittedTime.Value);
            }
            catch (Exception error)
            {
                Fail(error);
            }
            uncommittedTime = null;
        }

        public void Stop()
        {
            streamingTo = null;
            uncommittedTime = null;
            try
            {
                encoder.Stop();
            }
            catch (Exception error)
            {
                Fail(error);
            }
        }

        public void Dispose()
        {
            Stop();
            if (packed != null) UnityEngine.Object.Destroy(packed);
        }

        void Fail(Exception error)
        {
            hasFailed = true;
            Faults.Report(error);
        }
    }
}
