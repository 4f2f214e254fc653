using System;
using System.Collections.Generic;
using System.Linq;
using Core = NrealObserver.Core;
using NrealObserver.Core;

// These drive the core directly, with times of their own. Frames are returned in hex.
static partial class Commands
{
    public static string GoldenHello()
    {
        return Written(new Identity("light-01", 0x0102030405060708).WriteHelloAndLogin);
    }

    public static string GoldenSighting()
    {
        var log = new SightingLog();
        var pose = new RigidPose(1, -0.5f, 2, 0, 0.6f, 0, 0.8f);
        log.Add(new Sighting { Time = 2000000, Epoch = 1, Pose = pose, UpY = 0.8f, UpZ = -0.6f });
        return Written(log.WriteUnsent);
    }

    public static string GoldenBatches()
    {
        var encoder = new BatchEncoder();
        var mesh = new AssetHash(new ByteReader(Enumerable.Range(0, 16).Select(i => (byte)i).ToArray(), 0, 16));
        Core.Entity head = encoder.AddObject("head"), cafes = encoder.AddObject("Caf\u00e9s");
        Core.Entity lid = encoder.AddPart(cafes, "Lid", MaterialFlags.Blended, mesh, default(AssetHash));
        head.Set(new RigidPose(0.5f, 1.6f, -2, 0, 0, 0, 1), SampleFlags.Visible);
        lid.Set(new RigidPose(0, 0.25f, 0, 0, 0, 0, 1), SampleFlags.Visible);

        var writer = new ByteWriter(1);
        string frames = "";
        for (int now = 1000000; now <= 1180000; now += 20000)
        {
            cafes.Set(
                new RigidPose(-99.9999f, 0.0001f, now < 1040000 ? 1 : 1.25f, 0, -0.8f, 0, 0.6f),
                (SampleFlags)(now < 1060000 ? 0x80010001 : 3),
                now < 1080000 ? new Scale(1, 2, 0.5f) : new Scale(2, 2, 2),
                now < 1080000 ? 0xFF0080FF : 0x80FF0000);
            if (now == 1080000) lid.Remove();
            if (now == 1180000) encoder.BeginEpoch();
            if (encoder.Encode(now, writer)) frames += Hex(writer.ToArray());
        }
        return frames;
    }

    /// <summary>Adds batches that are their own number, repeated, and returns the drop count and what is kept.</summary>
    public static string FillBacklog(int maxBatches, int maxBytes, int count, int acknowledged)
    {
        var backlog = new Backlog(maxBatches, maxBytes);
        for (int number = 1; number <= count; number++)
        {
            var batch = new ByteWriter(1);
            batch.Raw(Enumerable.Repeat((byte)number, 7).ToArray());
            backlog.Add(batch);
        }
        backlog.Acknowledge(acknowledged);
        return backlog.Dropped + " " + Written(writer => { while (backlog.WriteNext(writer)) { } });
    }

    /// <summary>Sends this many frames of one moving object at 60 Hz in no time, and only then connects.</summary>
    public static long ConnectLate(string address, int frames)
    {
        var client = new Core.Client(new Identity("late"), error => Console.WriteLine($"warning {error}"));
        Core.Entity entity = client.Entities.AddObject("Mover");
        for (int i = 0; i < frames; i++)
        {
            entity.Set(new RigidPose(0.001f * i, 0, 0, 0, 0, 0, 1), SampleFlags.Visible);
            client.SendFrame(16667L * i);
        }
        client.Connect(new ServiceFinder(address, ""));
        return client.DroppedBatches;
    }

    /// <summary>Pins one note for good, and then this many, one after another.</summary>
    public static string PassNotes(int count)
    {
        var board = new NoteBoard();
        string lasting = null, passing = null;
        board.Replace(ref lasting, "lasting");
        for (int i = 0; i < count; i++) board.Replace(ref passing, $"{i:000}");
        board.Replace(ref passing, null);
        return Written(board.WriteUnsent);
    }

    public static int CountAdmitted(int framesPerSecond, int jitter, int seconds)
    {
        var cap = new RateCap(60);
        IEnumerable<int> frames = Enumerable.Range(0, framesPerSecond * seconds);
        return frames.Count(i => cap.Admit(1000000L * i / framesPerSecond + (i % 2 == 0 ? jitter : -jitter)));
    }

    static string Written(Action<ByteWriter> write)
    {
        var writer = new ByteWriter(1);
        write(writer);
        return Hex(writer.ToArray());
    }
}
