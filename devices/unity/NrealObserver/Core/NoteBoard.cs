namespace NrealObserver.Core
{
    using System;
    using System.Collections.Generic;
    using System.Linq;

    /// <summary>
    /// What cannot be sent, for the dashboard. A note that nobody pins any more stays up while there is room,
    /// as a short-lived object is gone before anyone can read about it.
    /// </summary>
    internal sealed class NoteBoard
    {
        const int MaxLines = 50;

        readonly Dictionary<string, int> pins = new Dictionary<string, int>();
        readonly List<string> past = new List<string>(); // the newest first
        bool isUnsent;

        /// <summary>Moves a holder's pin to another note. Either may be null.</summary>
        public void Replace(ref string held, string note)
        {
            if (held == note) return;
            lock (pins)
            {
                if (held != null) Count(held, -1);
                if (note != null) Count(note, +1);
            }
            held = note;
        }

        /// <summary>As Replace, for a fault that the user mends: its note goes as soon as it no longer holds.</summary>
        public void ReplaceAtOnce(ref string held, string note)
        {
            string old = held;
            if (old == note) return;
            lock (pins)
            {
                Replace(ref held, note);
                isUnsent |= past.Remove(old);
            }
        }

        /// <summary>Counts the list as unsent again, for a new connection.</summary>
        public void Rewind()
        {
            lock (pins) isUnsent = true;
        }

        public void WriteUnsent(ByteWriter writer)
        {
            string[] notes;
            lock (pins)
            {
                if (!isUnsent) return;
                isUnsent = false;
                notes = pins.Keys.Concat(past.Take(MaxLines - pins.Count)).ToArray();
            }
            Array.Sort(notes, StringComparer.Ordinal);
            List<string> lines = notes.Take(MaxLines).Select(note => note.Replace('\n', ' ')).ToList();
            if (notes.Length > MaxLines) lines[MaxLines - 1] = $"And {notes.Length - MaxLines + 1} more.";
            int frame = writer.BeginFrame(MessageId.Notes);
            writer.Utf8(string.Join("\n", lines));
            writer.EndFrame(frame);
        }

        void Count(string note, int change)
        {
            int before;
            pins.TryGetValue(note, out before);
            pins[note] = before + change;
            if (before > 0 && before + change > 0) return;
            isUnsent |= pins.Count + past.Count > MaxLines; // another note may gain or lose its place
            if (before == 0)
            {
                isUnsent |= !past.Remove(note);
                return;
            }
            pins.Remove(note);
            past.Insert(0, note);
            if (past.Count > MaxLines) past.RemoveAt(MaxLines);
        }
    }
}
