// An app that the tests script: each line on stdin names a public method of Commands, which runs between two frames.
using System;
using System.Collections.Concurrent;
using System.Globalization;
using System.Linq;
using System.Reflection;
using System.Threading;
using UnityEngine;

// An app's own classes are often in the global namespace, and must not get in the way of the shim's.
class Client { }
class Clock { }
class Entity { }
class Part { }

static class Program
{
    public static int PauseMs = 20; // longer than the rate cap's period, so that every frame is sampled
    public static Action EachFrame;

    static void Main()
    {
        Thread.CurrentThread.CurrentCulture = CultureInfo.InvariantCulture;
        var lines = new ConcurrentQueue<string>();
        new Thread(() =>
        {
            for (string line; (line = Console.ReadLine()) != null;) lines.Enqueue(line);
            lines.Enqueue(null);
        }) { IsBackground = true }.Start();

        for (Commands.BeginSession(); ; RunFrame())
        {
            string line;
            if (!lines.TryDequeue(out line)) continue;
            if (line == null) break;
            Console.WriteLine($"reply {string.Join("", line.Split(';').Select(Run))}");
        }
        StubPlayer.Send("OnApplicationQuit");
        // The shim gives its Goodbye a tenth of a second, which a busy machine may not.
        for (int i = 0; i < 1000 && NrealObserver.Observer.Instance?.IsConnected == true; i++) Thread.Sleep(5);
    }

    public static void RunFrame()
    {
        EachFrame?.Invoke();
        StubPlayer.RunFrame();
        Thread.Sleep(PauseMs);
    }

    static object Run(string command)
    {
        string[] words = command.Trim().Split(' ');
        MethodInfo method = typeof(Commands).GetMethod(words[0]);
        object[] arguments = method.GetParameters()
            .Select((p, i) => i + 1 < words.Length ? Parse(words[i + 1], p.ParameterType) : p.DefaultValue)
            .ToArray();
        return method.Invoke(null, arguments);
    }

    static object Parse(string word, Type type)
    {
        if (type == typeof(GameObject)) return Commands.Named[word];
        if (type != typeof(Vector3) && type != typeof(Quaternion) && type != typeof(Color)) return Convert.ChangeType(word, type);
        return Activator.CreateInstance(type, word.Split(',').Select(number => (object)float.Parse(number)).ToArray());
    }
}
