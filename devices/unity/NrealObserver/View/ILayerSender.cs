namespace NrealObserver
{
    using System;
    using NrealObserver.Core;
    using UnityEngine;

    /// <summary>One way for packed frames to reach the service. For the main thread.</summary>
    internal interface ILayerSender : IDisposable
    {
        /// <summary>It cannot take another layer until an earlier one has gone.</summary>
        bool IsBusy { get; }

        /// <summary>The texture to pack the next layer into, before Send.</summary>
        RenderTexture TargetFor(int width);

        void Send(ViewConnection connection, LayerHeader layer);

        /// <summary>Moves the layers of earlier frames on. Call it in every frame.</summary>
        void Update();

        /// <summary>Forgets the layers that wait, and frees what it can. A later Send starts it again.</summary>
        void Stop();
    }
}
