namespace NrealObserver.Core
{
    using System;
    using System.Collections.Generic;

    /// <summary>Holds the living entities, and turns each sampled frame into a Batch. For the main thread.</summary>
    internal sealed class BatchEncoder
    {
        public const int MaxEntities = 4096;
        const int MaxId = (1 << 24) - 1;
        const int MaxKeyBytes = 128; // so that the largest key batch is within the service's 1 MB for a frame
        const long LongestSilence = 80 * Clock.Millisecond;

        static readonly Predicate<Entity> isRemoved = entity => entity.IsRemoved;

        readonly List<Entity> entities = new List<Entity>();
        int lastId;
        long sequence, lastFrameTime, lastBatchTime;
        bool isKeyBatchDue = true;

        public int Epoch { get; private set; }

        /// <returns>Null if there is no room for it.</returns>
        public Entity AddObject(string key) => Add(Declaration(0, key));

        /// <returns>Null if there is no room for it.</returns>
        public Entity AddPart(Entity parent, string key, MaterialFlags material, AssetHash mesh, AssetHash texture)
        {
            ByteWriter declaration = Declaration(parent.Id, key);
            declaration.U8((int)material);
            mesh.Write(declaration);
            texture.Write(declaration);
            return Add(declaration);
        }

        public bool IsFull => entities.Count >= MaxEntities || lastId == MaxId;

        public void RequestKeyBatch() => isKeyBatchDue = true;

        public void BeginEpoch()
        {
            Epoch = (Epoch + 1) & ushort.MaxValue;
            isKeyBatchDue = true;
        }

        /// <summary>Replaces the writer's content with a whole frame.</summary>
        /// <returns>Whether that is worth sending. If so, it has used up a sequence number.</returns>
        public bool Encode(long now, ByteWriter writer)
        {
            writer.Clear();
            int frame = writer.BeginFrame(MessageId.Batch);
            writer.U32(sequence + 1);
            writer.U64(now);
            writer.U32(sequence == 0 ? 0 : Math.Min(now - lastFrameTime, uint.MaxValue));
            writer.U16(Epoch);
            writer.U8(isKeyBatchDue ? 1 : 0);
            int emptyLength = writer.Length;
            foreach (Entity entity in entities) entity.WriteSample(writer, isKeyBatchDue);
            writer.EndFrame(frame);
            entities.RemoveAll(isRemoved);
            lastFrameTime = now;

            if (writer.Length == emptyLength && !isKeyBatchDue && now - lastBatchTime < LongestSilence) return false;
            sequence++;
            lastBatchTime = now;
            isKeyBatchDue = false;
            return true;
        }

        static ByteWriter Declaration(int parentId, string key)
        {
            var declaration = new ByteWriter(64);
            declaration.U24(parentId);
            declaration.Str8(key, MaxKeyBytes);
            return declaration;
        }

        Entity Add(ByteWriter declaration)
        {
            if (IsFull) return null;
            var entity = new Entity(++lastId, declaration.ToArray());
            entities.Add(entity);
            return entity;
        }
    }
}
