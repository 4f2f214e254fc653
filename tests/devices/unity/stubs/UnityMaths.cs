// Stand-ins for UnityEngine's value types. Members that Unity lacks are named Stub… throughout these files.
using System;

namespace UnityEngine
{
    public static class Mathf
    {
        public static int Min(int a, int b) => Math.Min(a, b);
        public static float GammaToLinearSpace(float c) => (float)(c <= 0.04045 ? c / 12.92 : Math.Pow((c + 0.055) / 1.055, 2.4));
        public static float LinearToGammaSpace(float c) => (float)(c <= 0.0031308 ? c * 12.92 : 1.055 * Math.Pow(c, 1 / 2.4) - 0.055);
    }

    public struct Vector2
    {
        public float x, y;
        public Vector2(float x, float y) { this.x = x; this.y = y; }
        public static Vector2 zero => new Vector2(0, 0);
        public static Vector2 one => new Vector2(1, 1);
    }

    public struct Vector3
    {
        public float x, y, z;
        public Vector3(float x, float y, float z) { this.x = x; this.y = y; this.z = z; }
        public static Vector3 zero => new Vector3(0, 0, 0);
        public static Vector3 one => new Vector3(1, 1, 1);
        public static Vector3 up => new Vector3(0, 1, 0);
        public static Vector3 Scale(Vector3 a, Vector3 b) => new Vector3(a.x * b.x, a.y * b.y, a.z * b.z);
        public static Vector3 operator +(Vector3 a, Vector3 b) => new Vector3(a.x + b.x, a.y + b.y, a.z + b.z);
        public static Vector3 operator -(Vector3 a, Vector3 b) => new Vector3(a.x - b.x, a.y - b.y, a.z - b.z);
    }

    public struct Vector4
    {
        public float x, y, z, w;
        public Vector4(float x, float y, float z, float w) { this.x = x; this.y = y; this.z = z; this.w = w; }
        internal float Dot(Vector4 v) => x * v.x + y * v.y + z * v.z + w * v.w;
    }

    public struct Bounds
    {
        public Vector3 center;
    }

    public struct Matrix4x4
    {
        Vector4 row0, row1, row2, row3;

        public static Matrix4x4 identity => Translate(Vector3.zero);

        public static Matrix4x4 Translate(Vector3 v) => new Matrix4x4
        {
            row0 = new Vector4(1, 0, 0, v.x), row1 = new Vector4(0, 1, 0, v.y), row2 = new Vector4(0, 0, 1, v.z), row3 = new Vector4(0, 0, 0, 1),
        };

        // From PerspectiveOffCenter, in the scripting reference's page on Camera.projectionMatrix.
        public static Matrix4x4 Frustum(float left, float right, float bottom, float top, float zNear, float zFar) => new Matrix4x4
        {
            row0 = new Vector4(2 * zNear / (right - left), 0, (right + left) / (right - left), 0),
            row1 = new Vector4(0, 2 * zNear / (top - bottom), (top + bottom) / (top - bottom), 0),
            row2 = new Vector4(0, 0, -(zFar + zNear) / (zFar - zNear), -2 * zFar * zNear / (zFar - zNear)),
            row3 = new Vector4(0, 0, -1, 0),
        };

        public static Vector4 operator *(Matrix4x4 m, Vector4 v) => new Vector4(m.row0.Dot(v), m.row1.Dot(v), m.row2.Dot(v), m.row3.Dot(v));

        public Vector3 MultiplyPoint3x4(Vector3 point)
        {
            Vector4 result = this * new Vector4(point.x, point.y, point.z, 1);
            return new Vector3(result.x, result.y, result.z);
        }
    }

    public struct Quaternion
    {
        public float x, y, z, w;
        public Quaternion(float x, float y, float z, float w) { this.x = x; this.y = y; this.z = z; this.w = w; }
        public static Quaternion identity => new Quaternion(0, 0, 0, 1);
        public static Quaternion Inverse(Quaternion q) => new Quaternion(-q.x, -q.y, -q.z, q.w);

        public static Quaternion operator *(Quaternion a, Quaternion b) => new Quaternion(
            a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
            a.w * b.y + a.y * b.w + a.z * b.x - a.x * b.z,
            a.w * b.z + a.z * b.w + a.x * b.y - a.y * b.x,
            a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z);

        public static Vector3 operator *(Quaternion q, Vector3 v)
        {
            Quaternion turned = q * new Quaternion(v.x, v.y, v.z, 0) * Inverse(q);
            return new Vector3(turned.x, turned.y, turned.z);
        }
    }

    public struct Pose
    {
        public Vector3 position;
        public Quaternion rotation;
        public static Pose identity => new Pose(Vector3.zero, Quaternion.identity);
        public Pose(Vector3 position, Quaternion rotation) { this.position = position; this.rotation = rotation; }
    }

    public struct Rect
    {
        public Rect(float x, float y, float width, float height) { }
    }

    public struct Color
    {
        public float r, g, b, a;
        public Color(float r, float g, float b, float a) { this.r = r; this.g = g; this.b = b; this.a = a; }
        public static Color white => new Color(1, 1, 1, 1);
        public static Color clear => new Color(0, 0, 0, 0);
        public float this[int index] => index == 0 ? r : index == 1 ? g : index == 2 ? b : a;
        public Color linear => new Color(Mathf.GammaToLinearSpace(r), Mathf.GammaToLinearSpace(g), Mathf.GammaToLinearSpace(b), a);
        public Color gamma => new Color(Mathf.LinearToGammaSpace(r), Mathf.LinearToGammaSpace(g), Mathf.LinearToGammaSpace(b), a);
        public static Color operator *(Color c, float factor) => new Color(c.r * factor, c.g * factor, c.b * factor, c.a * factor);
        public static implicit operator Color(Vector4 v) => new Color(v.x, v.y, v.z, v.w);
        public static implicit operator Vector4(Color c) => new Vector4(c.r, c.g, c.b, c.a);
        public static bool operator ==(Color p, Color q) => p.r == q.r && p.g == q.g && p.b == q.b && p.a == q.a;
        public static bool operator !=(Color p, Color q) => !(p == q);
        public override bool Equals(object other) => other is Color && this == (Color)other;
        public override int GetHashCode() => r.GetHashCode();
    }

    public struct Color32
    {
        public byte r, g, b, a;
        public Color32(byte r, byte g, byte b, byte a) { this.r = r; this.g = g; this.b = b; this.a = a; }
        public static implicit operator Color32(Color c) => new Color32(Byte(c.r), Byte(c.g), Byte(c.b), Byte(c.a));
        static byte Byte(float value) => (byte)Math.Round(255 * Math.Max(0, Math.Min(1, value)));
    }
}
