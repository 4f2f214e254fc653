// Stand-ins for UnityEngine's shaders and materials. A shader has the properties and the blending of the real one of its name.
using System;
using System.Collections.Generic;
using System.Linq;

namespace UnityEngine
{
    // Over is "SrcAlpha OneMinusSrcAlpha", and Additive is "SrcAlpha One". Each applies to alpha as it does to colour.
    enum StubBlend { Off, Over, Additive }

    sealed class StubShaderTraits
    {
        const string Mrtk = "_Color _MainTex _EmissiveColor _SrcBlend _DstBlend _CullMode _Cutoff _ColorWriteMask";

        public static readonly StubShaderTraits Standard = new StubShaderTraits("_Color _MainTex _EmissionColor _DstBlend _Cutoff");
        public static readonly Dictionary<string, StubShaderTraits> ByName = new Dictionary<string, StubShaderTraits>
        {
            { "Unlit/Color", new StubShaderTraits("_Color") },
            { "UI/Default", new StubShaderTraits("_Color _MainTex _ColorMask", StubBlend.Over) },
            { "Mobile/Particles/Additive", new StubShaderTraits("_MainTex", StubBlend.Additive) },
            { "Legacy Shaders/Particles/Additive", new StubShaderTraits("_TintColor _MainTex", StubBlend.Additive, false) },
            { "Legacy Shaders/Particles/Alpha Blended", new StubShaderTraits("_TintColor _MainTex", StubBlend.Over, false) },
            { "Mixed Reality Toolkit/Standard", new StubShaderTraits(Mrtk) },
            { "Custom/DepthMask", new StubShaderTraits("_MainTex") },
            { "Custom/NoAlpha", new StubShaderTraits("_Color", StubBlend.Off, false) },
        };

        public readonly HashSet<int> Properties;
        public readonly StubBlend Blend;
        public readonly bool WritesAlpha;

        public StubShaderTraits(string properties, StubBlend blend = StubBlend.Off, bool writesAlpha = true)
        {
            Properties = new HashSet<int>(properties.Split(' ').Select(Shader.PropertyToID));
            Blend = blend;
            WritesAlpha = writesAlpha;
        }
    }

    public sealed class Shader : Object
    {
        static readonly List<string> properties = new List<string>();

        internal StubShaderTraits Traits;

        public bool isSupported => true;

        public static Shader Find(string name)
        {
            StubShaderTraits traits = StubShaderTraits.ByName.ContainsKey(name) ? StubShaderTraits.ByName[name] : StubShaderTraits.Standard;
            return Living.OfType<Shader>().FirstOrDefault(shader => shader.name == name) ?? new Shader { name = name, Traits = traits };
        }

        public static int PropertyToID(string name)
        {
            if (!properties.Contains(name)) properties.Add(name);
            return properties.IndexOf(name);
        }
    }

    // Floats, colours and vectors all lie in Vectors.
    sealed class StubValues
    {
        public readonly Dictionary<int, Vector4> Vectors = new Dictionary<int, Vector4>();
        public readonly Dictionary<int, Texture> Textures = new Dictionary<int, Texture>();
        public readonly Dictionary<int, Matrix4x4> Matrices = new Dictionary<int, Matrix4x4>();

        public static T Get<T>(Dictionary<int, T> values, int id, T unset = default(T)) => values.ContainsKey(id) ? values[id] : unset;

        public void CopyFrom(StubValues other)
        {
            Copy(other.Vectors, Vectors);
            Copy(other.Textures, Textures);
            Copy(other.Matrices, Matrices);
        }

        static void Copy<T>(Dictionary<int, T> from, Dictionary<int, T> to)
        {
            to.Clear();
            foreach (KeyValuePair<int, T> pair in from) to[pair.Key] = pair.Value;
        }
    }

    public sealed class Material : Object
    {
        static readonly int colorId = Shader.PropertyToID("_Color"), textureId = Shader.PropertyToID("_MainTex");
        readonly HashSet<string> keywords = new HashSet<string>();
        readonly StubValues values = new StubValues();
        int queue = -1;

        public Material(Shader shader)
        {
            this.shader = shader;
            color = Color.white;
            SetColor("_TintColor", new Color(0.5f, 0.5f, 0.5f, 0.5f));
            SetFloat("_Cutoff", 0.5f);
            SetFloat("_CullMode", 2);
            SetFloat("_ColorMask", 15);
            SetFloat("_ColorWriteMask", 15);
        }

        public Shader shader { get; set; }
        public int renderQueue { get { return queue >= 0 ? queue : shader.Traits.Blend == StubBlend.Off ? 2000 : 3000; } set { queue = value; } }
        public Color color { get { return values.Vectors[colorId]; } set { values.Vectors[colorId] = value; } }
        public Texture mainTexture { set { values.Textures[textureId] = value; } }
        public Vector2 mainTextureScale { get; set; } = Vector2.one;
        public Vector2 mainTextureOffset { get; set; }

        public bool HasProperty(int nameID) => shader.Traits.Properties.Contains(nameID);
        public void EnableKeyword(string keyword) => keywords.Add(keyword);
        public bool IsKeywordEnabled(string keyword) => keywords.Contains(keyword);
        public Vector4 GetVector(int nameID) => StubValues.Get(values.Vectors, Known(nameID));
        public Color GetColor(int nameID) => GetVector(nameID);
        public float GetFloat(int nameID) => GetVector(nameID).x;
        public Texture GetTexture(int nameID) => StubValues.Get(values.Textures, Known(nameID));
        public Vector2 GetTextureScale(int nameID) => Known(nameID) == textureId ? mainTextureScale : Vector2.one;
        public Vector2 GetTextureOffset(int nameID) => Known(nameID) == textureId ? mainTextureOffset : Vector2.zero;
        public void SetVector(int nameID, Vector4 value) => values.Vectors[nameID] = value;
        public void SetTexture(int nameID, Texture value) => values.Textures[nameID] = value;
        public void SetColor(string name, Color value) => SetVector(Shader.PropertyToID(name), value);
        public void SetFloat(string name, float value) => SetColor(name, new Color(value, 0, 0, 0));

        int Known(int id)
        {
            if (!HasProperty(id)) throw new ArgumentException("The material has no such property.");
            return id;
        }
    }

    // A value that is not set reads as zero, and a matrix as the identity.
    public sealed class MaterialPropertyBlock
    {
        internal readonly StubValues Values = new StubValues();

        public bool isEmpty => Values.Vectors.Count + Values.Textures.Count + Values.Matrices.Count == 0;
        public bool HasProperty(int nameID) => Values.Vectors.ContainsKey(nameID) || Values.Textures.ContainsKey(nameID);
        public Vector4 GetVector(int nameID) => StubValues.Get(Values.Vectors, nameID);
        public Color GetColor(int nameID) => GetVector(nameID);
        public float GetFloat(int nameID) => GetVector(nameID).x;
        public Texture GetTexture(int nameID) => StubValues.Get(Values.Textures, nameID);
        public Matrix4x4 GetMatrix(int nameID) => StubValues.Get(Values.Matrices, nameID, Matrix4x4.identity);
        public void SetColor(string name, Color value) => Values.Vectors[Shader.PropertyToID(name)] = value;
        public void SetFloat(string name, float value) => SetColor(name, new Color(value, 0, 0, 0));
        public void SetTexture(string name, Texture value) => Values.Textures[Shader.PropertyToID(name)] = value;
        public void SetMatrix(string name, Matrix4x4 value) => Values.Matrices[Shader.PropertyToID(name)] = value;
    }
}
