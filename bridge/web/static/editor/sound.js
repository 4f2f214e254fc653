// The controls for the sound's levels and fades, and for a file of music or a voice-over.

import { byId, setText } from "../dom.js";
import { onNumber, resetButton, showGroup, showNumber } from "./fields.js";
import { onFile, showFile } from "./files.js";
import { change, onUpdate } from "./take.js";

const LEVELS = { "microphone-level": "microphone_level", "app-level": "app_level", "music-level": "music_level" };
const FADES = { "fade-in": "fade_in_s", "fade-out": "fade_out_s" };

for (const [id, key] of Object.entries({ ...LEVELS, ...FADES })) onNumber(id, (value) => ({ sound: { [key]: value } }));
onFile("music", "audio/*,.mp3,.m4a,.wav,.flac,.ogg,.opus,.aif,.aiff", (music) => ({ sound: music ? { music } : { music, music_level: null } }));
resetButton("sound").onclick = () => change({ sound: null });

onUpdate(({ edit, facts }) => {
  if (!edit) return;
  const { sound } = edit;
  for (const [id, key] of Object.entries(LEVELS)) showNumber(id, sound[key]);
  for (const [id, key] of Object.entries(FADES)) showNumber(id, sound[key] || null);
  const hasSound = { "microphone-level": edit.clip || facts?.cameras.some((camera) => camera.has_sound), "app-level": facts?.has_app_sound };
  for (const [id, has] of Object.entries(hasSound)) {
    byId(id).disabled = Boolean(facts) && !has;
    if (byId(id).disabled) setText(byId(id).nextElementSibling, "none");
  }
  showFile("music", sound.music);
  byId("music-level-row").hidden = !sound.music;
  const hasLevels = Object.values(LEVELS).some((key) => sound[key] !== 1);
  showGroup("sound", [sound.music, hasLevels && "levels", Object.values(FADES).some((key) => sound[key]) && "fades"]);
});
