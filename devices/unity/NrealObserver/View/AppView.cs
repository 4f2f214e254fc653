namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>
    /// Draws the layers that the service asks for, within what the app can spare. It costs nothing until asked.
    /// </summary>
    internal sealed class AppView : IDisposable
    {
        const string NoShaderNote = "App view is off, as the build lacks Resources/" + FramePacker.ShaderFile + ".shader.";
        const string UnsupportedNote = "App view is off, as it needs OpenGL ES 3 with half-float render textures.";

        readonly Observer observer;
        readonly Client client;
        readonly LayerMasks masks;
        readonly ListenerFollower sound;
        readonly Shader packShader = Resources.Load<Shader>(FramePacker.ShaderFile);
        readonly string problem;
        readonly ViewBudget budget = new ViewBudget();
        readonly RtpSender rtp = new RtpSender();
        readonly JpegSender jpeg = new JpegSender();
        ViewCamera camera;
        FramePacker packer;
        ViewConnection connection;
        ILayerSender sender; // null while there is no connection
        RateCap rate;
        uint lastNumber;
        int usefulWidth = ViewBudget.MaxWidth;
        string note;

        public AppView(Observer observer, Client client, LayerMasks masks)
        {
            this.observer = observer;
            this.client = client;
            this.masks = masks;
            sound = new ListenerFollower(client);
            if (packShader == null) problem = NoShaderNote;
            else if (!packShader.isSupported || !ViewCamera.IsSupported) problem = UnsupportedNote;
        }

        /// <summary>Call it in every frame, before Draw.</summary>
        public void Update(long now)
        {
            client.View.SetEnabled(observer.SendAppView && problem == null);
            client.Notes.ReplaceAtOnce(ref note, observer.SendAppView ? problem ?? client.View.Problem : null);
            connection = client.View.Connection;
            budget.OnFrame(1000 * Time.unscaledDeltaTime);

            long began = Clock.Now;
            Use(ChooseSender());
            sender?.Update();
            budget.OnWork(Clock.Now - began);
            connection?.SetStats(Stats());
            sound.Update(connection != null && observer.SendSound);
        }

        /// <summary>Draws the newest request, if there is one and the app can afford it.</summary>
        /// <param name="time">The time of this frame's batch.</param>
        public void Draw(long time)
        {
            if (sender == null || !budget.MayDraw || !connection.HasRequest) return;
            if (rate?.PerSecond != budget.Rate) rate = new RateCap(budget.Rate);
            if (!rate.Admit(time)) return;
            ViewRequest request = connection.TakeRequest();
            if (sender.IsBusy)
            {
                budget.OnLayerSkipped();
                return;
            }
            long began = Clock.Now;
            Draw(request, time);
            budget.OnWork(Clock.Now - began);
        }

        /// <summary>Gives the encoder up until the next frame, as while the app is paused.</summary>
        public void Suspend()
        {
            client.View.SetEnabled(false);
            Use(null);
        }

        public void Dispose()
        {
            Suspend();
            sound.Dispose();
            rtp.Dispose();
            jpeg.Dispose();
            camera?.Dispose();
            packer?.Dispose();
        }

        ILayerSender ChooseSender()
        {
            if (connection == null) return null;
            if (observer.UseHardwareEncoder && !connection.IsJpegWanted && rtp.IsAvailable) return rtp;
            return jpeg;
        }

        void Use(ILayerSender chosen)
        {
            if (chosen != sender) sender?.Stop();
            sender = chosen;
        }

        void Draw(ViewRequest request, long time)
        {
            Transform head = Glasses.Head;
            if (request.IsFromHead && head == null) return;
            RigidPose pose = request.IsFromHead ? Conversions.WorldPose(head) : request.Pose;
            if (!pose.IsValid) return;
            var layer = new LayerHeader
            {
                Number = ++lastNumber, Tag = request.Tag, Time = time, Pose = pose, Frustum = request.Frustum,
            };
            if (request.IsFromHead) layer.Flags |= LayerFlags.FromHead;
            if (Blitter.IsLinear) layer.Flags |= LayerFlags.Linear;

            camera = camera ?? new ViewCamera();
            packer = packer ?? new FramePacker(packShader);
            usefulWidth = request.UsefulWidth;
            int width = budget.WidthFor(usefulWidth);
            budget.OnLayerDrawn();
            camera.Render(layer, width, request.IsFromHead ? masks.FromHead : masks.Spectator);
            if (camera.Depth != null) layer.Flags |= LayerFlags.HasDepth;
            packer.Pack(camera, layer, sender.TargetFor(width));
            sender.Send(connection, layer);
        }

        ViewStats Stats()
        {
            int width = budget.WidthFor(usefulWidth);
            return new ViewStats
            {
                Transport = budget.IsPaused ? Transport.Paused : sender == rtp ? Transport.Encoder : Transport.Jpeg,
                Width = width,
                Height = ViewBudget.HeightOf(width),
                Rate = budget.Rate,
                FrameMs = (float)budget.FrameMs,
                CostMs = (float)budget.CostMs,
            };
        }
    }
}
