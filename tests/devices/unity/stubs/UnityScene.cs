// Stand-ins for UnityEngine's objects, hierarchy and player loop.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Text.RegularExpressions;

namespace UnityEngine.SceneManagement
{
    public struct Scene { }
    public enum LoadSceneMode { Single }

    public static class SceneManager
    {
        public static event Action<Scene, LoadSceneMode> sceneLoaded;

        internal static void Announce() => sceneLoaded?.Invoke(default(Scene), LoadSceneMode.Single);
    }
}

namespace UnityEngine
{
    public struct EntityId { }

    public class Object
    {
        internal static readonly List<Object> Living = new List<Object>();
        static int lastId;
        readonly int id = ++lastId;
        string storedName = "";
        bool isDestroyed;

        public Object() { Living.Add(this); }

        // Unity makes a new string at each read, which the allocation test has to feel.
        public virtual string name { get { return string.Copy(Alive(storedName)); } set { storedName = value; } }

#if STUB_UNITY_6000_5
        public EntityId GetEntityId() => default(EntityId);

        [Obsolete("Use GetEntityId instead.", true)]
#endif
        public int GetInstanceID() => id;

        public static void DontDestroyOnLoad(Object target) { }

        public static void Destroy(Object target)
        {
            if (target == null) return;
            target.TearDown();
            target.isDestroyed = true;
            Living.Remove(target);
        }

        // A destroyed object equals null, and throws when used.
        public static bool operator ==(Object a, Object b) => ReferenceEquals(OrNull(a), OrNull(b));
        public static bool operator !=(Object a, Object b) => !(a == b);
        public override bool Equals(object other) => ReferenceEquals(this, other);
        public override int GetHashCode() => id;

        internal virtual void TearDown() { }

        internal T Alive<T>(T value)
        {
            if (isDestroyed) throw new InvalidOperationException($"The {GetType().Name} has been destroyed.");
            return value;
        }

        static Object OrNull(Object target) => (object)target == null || target.isDestroyed ? null : target;
    }

    public sealed class GameObject : Object
    {
        internal readonly List<Component> Components = new List<Component>();
        bool activeSelf = true;

        public GameObject(string name)
        {
            this.name = name;
            transform = AddComponent<Transform>();
        }

        public Transform transform { get; }
        public int layer { get; set; }
        public bool activeInHierarchy => activeSelf && (transform.parent == null || transform.parent.gameObject.activeInHierarchy);
        public void SetActive(bool value) => activeSelf = value;
        public T[] GetComponentsInChildren<T>(bool includeInactive) => transform.GetComponentsInChildren<T>(includeInactive);

        public T AddComponent<T>() where T : Component
        {
            var component = Activator.CreateInstance<T>();
            component.Owner = this;
            Components.Add(component);
            if (component is MonoBehaviour) StubPlayer.Add(component as MonoBehaviour);
            return component;
        }

        internal override void TearDown()
        {
            foreach (Transform child in transform.Children.ToList()) Destroy(child.gameObject);
            transform.parent = null;
            foreach (Component component in Components.ToList()) Destroy(component);
        }
    }

    public class Component : Object
    {
        internal GameObject Owner;

        public GameObject gameObject => Alive(Owner);
        public Transform transform => gameObject.transform;
        public override string name { get { return gameObject.name; } set { gameObject.name = value; } }
        public T[] GetComponents<T>() => gameObject.Components.OfType<T>().ToArray();

        public T GetComponent<T>()
        {
            foreach (object component in gameObject.Components)
            {
                if (component is T) return (T)component;
            }
            return default(T);
        }

        public T[] GetComponentsInChildren<T>(bool includeInactive)
        {
            var found = new List<T>();
            GetComponentsInChildren(includeInactive, found);
            return found.ToArray();
        }

        public void GetComponentsInChildren<T>(bool includeInactive, List<T> result)
        {
            result.Clear();
            Collect(includeInactive, result);
        }

        internal override void TearDown() => Owner.Components.Remove(this);

        void Collect<T>(bool includeInactive, List<T> result)
        {
            if (!includeInactive && !gameObject.activeInHierarchy) return;
            foreach (object component in gameObject.Components)
            {
                if (component is T) result.Add((T)component);
            }
            foreach (Transform child in transform.Children) child.Collect(includeInactive, result);
        }
    }

    public sealed class Transform : Component
    {
        internal readonly List<Transform> Children = new List<Transform>();
        Transform storedParent;

        public Vector3 localPosition { get; set; }
        public Quaternion localRotation { get; set; } = Quaternion.identity;
        public Vector3 localScale { get; set; } = Vector3.one;
        public Vector3 position => parent == null ? localPosition : parent.TransformPoint(localPosition);
        public Quaternion rotation => parent == null ? localRotation : parent.rotation * localRotation;
        public Vector3 lossyScale => parent == null ? localScale : Vector3.Scale(parent.lossyScale, localScale);
        public int childCount => Children.Count;
        public int hierarchyCount => parent == null ? CountDownward() : parent.hierarchyCount;

        // Unlike Unity's, the setter keeps the local pose.
        public Transform parent
        {
            get { return Alive(storedParent); }
            set
            {
                storedParent?.Children.Remove(this);
                storedParent = value;
                value?.Children.Add(this);
            }
        }

        public Vector3 TransformPoint(Vector3 point) => position + rotation * Vector3.Scale(lossyScale, point);
        public bool IsChildOf(Transform other) => this == other || (parent != null && parent.IsChildOf(other));

        public void SetPositionAndRotation(Vector3 position, Quaternion rotation)
        {
            if (parent != null) throw new NotSupportedException();
            localPosition = position;
            localRotation = rotation;
        }

        int CountDownward()
        {
            int count = 1;
            foreach (Transform child in Children) count += child.CountDownward();
            return count;
        }
    }

    public class Behaviour : Component
    {
        public bool enabled { get; set; } = true;
        public bool isActiveAndEnabled => enabled && gameObject.activeInHierarchy;
    }

    public class MonoBehaviour : Behaviour
    {
        internal Action PendingStart, OnUpdate, OnLateUpdate;

        internal int Order => GetType().GetCustomAttribute<DefaultExecutionOrder>()?.order ?? 0;

        internal void Begin()
        {
            PendingStart = Message("Start");
            OnUpdate = Message("Update");
            OnLateUpdate = Message("LateUpdate");
            StubPlayer.Scripts.Insert(StubPlayer.Scripts.Count(script => script.Order <= Order), this);
            Message("Awake")?.Invoke();
            if (enabled) Message("OnEnable")?.Invoke();
        }

        internal MethodInfo Method(string method) => GetType().GetMethod(method, BindingFlags.Instance | BindingFlags.NonPublic);

        internal override void TearDown()
        {
            if (enabled) Message("OnDisable")?.Invoke();
            Message("OnDestroy")?.Invoke();
            StubPlayer.Scripts.Remove(this);
            base.TearDown();
        }

        Action Message(string method) => (Action)Method(method)?.CreateDelegate(typeof(Action), this);
    }

    public static class StubPlayer
    {
        internal static readonly List<MonoBehaviour> Scripts = new List<MonoBehaviour>();
        static List<MonoBehaviour> loading;

        /// <summary>What GL.IssuePluginEvent has queued. It runs at the end of the frame.</summary>
        public static Action RenderThread;

        /// <summary>A scene's scripts awake together, in their execution order.</summary>
        public static void LoadScene(Action build)
        {
            List<MonoBehaviour> scripts = loading = new List<MonoBehaviour>();
            build();
            loading = null;
            foreach (MonoBehaviour script in scripts.OrderBy(script => script.Order)) script.Begin();
            SceneManagement.SceneManager.Announce();
        }

        internal static void Add(MonoBehaviour script)
        {
            if (loading != null) loading.Add(script);
            else script.Begin();
        }

        public static void RunFrame()
        {
            Time.BeginFrame();
            Rendering.AsyncGPUReadback.Deliver();
            for (int i = 0; i < Scripts.Count; i++)
            {
                if (!Scripts[i].isActiveAndEnabled) continue;
                Scripts[i].PendingStart?.Invoke();
                Scripts[i].PendingStart = null;
                Scripts[i].OnUpdate?.Invoke();
            }
            for (int i = 0; i < Scripts.Count; i++)
            {
                if (Scripts[i].isActiveAndEnabled) Scripts[i].OnLateUpdate?.Invoke();
            }
            RunRenderThread();
        }

        public static void RunRenderThread()
        {
            Action queued = RenderThread;
            RenderThread = null;
            queued?.Invoke();
        }

        public static void Send(string message, params object[] arguments)
        {
            foreach (MonoBehaviour script in Scripts.ToList()) script.Method(message)?.Invoke(script, arguments);
        }
    }

    public static class Resources
    {
        public static string StubFolder = Environment.GetEnvironmentVariable("STUB_RESOURCES");

        public static T[] FindObjectsOfTypeAll<T>() where T : Object => Object.Living.OfType<T>().ToArray();

        // It reads the shader's name and uniforms from the real file, so a material refuses any that the file lacks.
        public static T Load<T>(string path) where T : Object
        {
            string file = Path.Combine(StubFolder, path + ".shader");
            if (!File.Exists(file)) return null;
            string source = File.ReadAllText(file);
            IEnumerable<string> uniforms = Regex.Matches(source, @"(?m)^\s*\w+ (_\w+);").Cast<Match>().Select(match => match.Groups[1].Value);
            var traits = new StubShaderTraits(string.Join(" ", uniforms));
            return new Shader { name = Regex.Match(source, "Shader \"(.*)\"").Groups[1].Value, Traits = traits } as T;
        }
    }

    public enum RuntimePlatform { Android = 11, LinuxEditor = 16 }
    public static class Application { public static RuntimePlatform platform { get; set; } = RuntimePlatform.Android; }

    // A frame takes a sixtieth of a second and what its cameras add, however busy the machine is.
    public static class Time
    {
        internal static float StubExtraMs;

        public static int frameCount { get; private set; }
        public static float unscaledDeltaTime { get; private set; }

        internal static void BeginFrame()
        {
            frameCount++;
            unscaledDeltaTime = 1f / 60 + StubExtraMs / 1000;
            StubExtraMs = 0;
        }
    }

    public static class Debug
    {
        public static void Log(object message) => Console.WriteLine($"log {message}");
        public static void LogWarning(object message) => Console.WriteLine($"warning {message}");
    }

    // Environment variables stand for what an earlier run stored.
    public static class PlayerPrefs
    {
        public static string GetString(string key, string fallback) => Environment.GetEnvironmentVariable(key) ?? fallback;
        public static void SetString(string key, string value) => Console.WriteLine($"stored {key} {value}");
        public static void Save() { }
    }

    public sealed class AddComponentMenu : Attribute { public AddComponentMenu(string menuName) { } }
    public sealed class DefaultExecutionOrder : Attribute { public DefaultExecutionOrder(int order) { this.order = order; } public int order { get; } }
    public sealed class DisallowMultipleComponent : Attribute { }
    public sealed class HeaderAttribute : Attribute { public HeaderAttribute(string header) { } }
    public sealed class TooltipAttribute : Attribute { public TooltipAttribute(string tooltip) { } }
}
