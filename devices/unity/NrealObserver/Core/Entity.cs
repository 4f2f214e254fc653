namespace NrealObserver.Core
{
    using System;

    /// <summary>One object or part on the wire. It remembers what was sent, so as to write only changes.</summary>
    internal sealed class Entity
    {
        public const uint White = 0xFFFFFFFF;
        const int MaxEventBytes = 64; // so that the largest key batch is within the service's 1 MB for a frame

        [Flags]
        enum Contents { PoseOnly = 0, Removed = 1, Scale = 2, Color = 4, Rested = 8, Declaration = 16, Event = 32 }

        struct State
        {
            public PackedPose Pose;
            public SampleFlags Flags;
            public Scale Scale;
            public uint Color;
        }

        readonly byte[] declaration;
        State current = new State { Pose = new PackedPose(RigidPose.Identity), Scale = Scale.One, Color = White };
        State sent;
        bool isDeclared, wasLeftOut;

        public Entity(int id, byte[] declaration)
        {
            Id = id;
            this.declaration = declaration;
        }

        public int Id { get; }
        public bool IsRemoved { get; private set; }

        /// <summary>A name to go with the next sample, after which it is null again.</summary>
        public string Event { get; set; }

        public void Set(RigidPose pose, SampleFlags flags) => Set(pose, flags, Scale.One, White);

        /// <param name="color">Red in the lowest byte, alpha in the highest.</param>
        public void Set(RigidPose pose, SampleFlags flags, Scale scale, uint color)
        {
            if (!pose.IsValid || !scale.IsValid)
            {
                Lose();
                return;
            }
            current.Pose = new PackedPose(pose);
            current.Flags = flags;
            current.Color = color;
            if (!scale.IsAlmost(current.Scale)) current.Scale = scale;
        }

        /// <summary>Hides it at its last good pose.</summary>
        public void Lose() => current.Flags = SampleFlags.TrackingLost;

        public void Remove() => IsRemoved = true;

        /// <summary>Call once for each sampled frame. It writes nothing if nothing has changed.</summary>
        public void WriteSample(ByteWriter writer, bool isKeyBatch)
        {
            if (IsRemoved)
            {
                if (!isDeclared || isKeyBatch) return;
                writer.U24(Id);
                writer.U8((int)Contents.Removed);
                return;
            }

            bool hasMoved = isDeclared && !current.Pose.SameAs(sent.Pose);
            Contents contents = Contents.PoseOnly;
            if (isKeyBatch || !isDeclared) contents |= Contents.Declaration | Contents.Scale | Contents.Color;
            if (!current.Scale.IsAlmost(sent.Scale)) contents |= Contents.Scale;
            if (current.Color != sent.Color) contents |= Contents.Color;
            if (hasMoved && wasLeftOut) contents |= Contents.Rested;
            if (Event != null) contents |= Contents.Event;

            wasLeftOut = contents == Contents.PoseOnly && !hasMoved && current.Flags == sent.Flags;
            if (wasLeftOut) return;
            Write(writer, contents);
            sent = current;
            Event = null;
            isDeclared = true;
        }

        void Write(ByteWriter writer, Contents contents)
        {
            writer.U24(Id);
            writer.U8((int)contents);
            current.Pose.Write(writer);
            writer.U32((uint)current.Flags);
            if ((contents & Contents.Scale) != 0)
            {
                writer.Float(current.Scale.X);
                writer.Float(current.Scale.Y);
                writer.Float(current.Scale.Z);
            }
            if ((contents & Contents.Color) != 0) writer.U32(current.Color);
            if ((contents & Contents.Declaration) != 0) writer.Raw(declaration);
            if ((contents & Contents.Event) != 0) writer.Str8(Event, MaxEventBytes);
        }
    }
}
