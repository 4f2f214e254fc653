"""Solves every frame of a journal again, with all that was learned by its end."""

from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.bundle import Keyframe
from nreal_observer.calibration.tracking.detection import Detection, Sighting
from nreal_observer.calibration.tracking.expected_error import expected_error
from nreal_observer.calibration.tracking.frame_fit import Fit, fit_frame
from nreal_observer.calibration.tracking.imaging import Optics
from nreal_observer.calibration.tracking.journal import Journal, State
from nreal_observer.calibration.tracking.jury import mapped_part
from nreal_observer.calibration.tracking.marker_map import MarkerMap
from nreal_observer.calibration.tracking.scene import Scene
from nreal_observer.calibration.tracking.sights import Sights, among
from nreal_observer.calibration.tracking.solve import locate, possible_poses
from nreal_observer.calibration.tracking.stretch import adjust, without_strays
from nreal_observer.calibration.tracking.view import View

USUAL_KEYFRAMES = 50  # a stretch then ends as soon as markers hold it
MOST_KEYFRAMES = 100
MOST_FRAMES = 4000
OVERLAP = 3


@dataclass
class Entry:
    index: int
    frame: Keyframe
    live: View
    is_keyframe: bool


class Revision:
    """It rewrites the journal's frames in place. `optics` has one for each of the journal's lenses."""

    def __init__(self, journal: Journal, markers: MarkerMap, optics: list[Optics]) -> None:
        self._journal, self._frames, self._markers, self._optics = journal, journal.frames, markers, optics
        self._entries: list[Entry] = []
        self._overlap: list[Keyframe] = []

    def run(self) -> None:
        frames, keyframes, moves = self._frames, 0, {index for index, _, _ in self._journal.moves}
        scene = self._scene(0)
        for index, sights in enumerate(self._journal.sights()):
            frame = frames[index]
            is_apart = frame["is_fresh"] and index not in self._journal.leaps
            is_apart |= self._optics[frame["lens"]] is not self._optics[frames["lens"][max(index - 1, 0)]]
            if is_apart or index in moves:
                self._finish(scene, is_continued=not is_apart)
                scene, keyframes = self._scene(index), 0
            if frame["state"] in (State.LOST, State.MIRRORED):
                self._from_markers(scene, index, sights)
            elif frame["state"] == State.MOVING:
                self._enter(index, sights)
                keyframes += bool(frame["is_keyframe"])
                is_full = keyframes >= MOST_KEYFRAMES or len(self._entries) >= MOST_FRAMES
                if frame["is_keyframe"] and (is_full or (keyframes >= USUAL_KEYFRAMES and self._is_held())):
                    self._finish(scene, is_continued=True)
                    scene, keyframes = self._scene(index), 0
        self._finish(scene, is_continued=False)
        for keyframe, rest in self._journal.rests.items():
            still = frames[rest.first : rest.last + 1]
            for name in ("place", "information", "expected_px", "expected_cm"):
                still[name] = frames[name][keyframe]
            still["state"] = State.STILL

    def _scene(self, index: int) -> Scene:
        """With each marker where it lay at that frame."""
        earlier = {marker: corners for until, marker, corners in reversed(self._journal.moves) if until > index}
        markers = MarkerMap(self._markers.corners | earlier, frozenset(), self._markers.chess_corners)
        markers.of_anchor = self._markers.of_anchor
        return Scene(self._optics[self._frames["lens"][index]], markers)

    def _enter(self, index: int, sights: Sights) -> None:
        frame, after = self._frames[index], self._frames[min(index + 1, len(self._frames) - 1)]
        view, twist = View.at(frame["place"]), frame["twist"].astype(np.float64)
        if after["state"] == State.MOVING and not after["is_fresh"]:
            twist = after["twist"].astype(np.float64) if frame["is_fresh"] else (twist + after["twist"]) / 2
        if rest := self._journal.rests.get(index):
            later = rest.features[~among(rest.features.ids, sights.ids)]
            sights, twist = Sights.joined(sights.features, later, rest.spell.mean()), np.zeros(6)
        if drifted := self._journal.leaps.get(index):
            self._spread(drifted, view.step_from(drifted))
        self._entries.append(Entry(index, Keyframe(view, twist, sights), view, bool(frame["is_keyframe"])))

    def _spread(self, drifted: View, leap: Floats) -> None:
        """Over the frames since a marker was last seen, as a start from which adjustment can go on."""
        held = [number for number, entry in enumerate(self._entries) if self._frames["markers"][entry.index]]
        adrift = self._entries[held[-1] + 1 if held else 0 :]
        for number, entry in enumerate(adrift, 1):
            entry.frame.view = entry.frame.view.moved(leap * number / len(adrift))

    def _is_held(self) -> bool:
        latest = [entry.index for entry in self._entries if entry.is_keyframe][-2 * OVERLAP :]
        return bool(self._frames["markers"][latest].all())

    def _finish(self, scene: Scene, is_continued: bool) -> None:
        entries, overlap, self._entries = self._entries, self._overlap, []
        keys = [entry for entry in entries if entry.is_keyframe]
        keyframes = [*overlap, *(entry.frame for entry in keys)]
        self._overlap = keyframes[-OVERLAP:] if is_continued else []
        if not keyframes:
            return
        self._start_from_markers(scene, keys)
        is_held = bool(overlap) or any(len(mapped_part(scene, keyframe.sights)) for keyframe in keyframes)
        covariances = iter(adjust(scene, keyframes, len(overlap) if is_held else 1)[len(overlap) :])
        latest, covariance = None, np.zeros((6, 6))
        for entry in entries:
            if entry.is_keyframe:
                latest, covariance = entry, next(covariances)
            elif latest:
                entry.frame.view = entry.live.carried(latest.live, latest.frame.view)
            frame = entry.frame
            fit = fit_frame(scene, without_strays(scene, frame, rough=False), frame.view, frame.twist)
            if fit and (fit.stands_on_features or fit.matches.on_print.any()):
                self._store(entry.index, fit, covariance)
            else:
                self._frames["place"][entry.index] = frame.view.place

    def _start_from_markers(self, scene: Scene, keys: list[Entry]) -> None:
        """A pose found with another focal length is too far off to adjust."""
        latest = None
        for entry in keys:
            if abs(self._frames["focal"][entry.index] / scene.optics.lens.fx - 1) < 0.01:
                continue
            frame = entry.frame
            if latest:
                frame.view = entry.live.carried(latest.live, latest.frame.view)
            of_anchor = frame.sights[frame.sights.of_marker]
            for marker in set(of_anchor.markers) - scene.markers.of_anchor:
                of_anchor = of_anchor.without(marker)
            if fit := fit_frame(scene, of_anchor, frame.view, frame.twist):
                frame.view, latest = fit.view, entry

    def _from_markers(self, scene: Scene, index: int, sights: Sights) -> None:
        """For a frame that showed only markers that were mapped later, or was given a wrong tilt."""
        frames, mapped, lens = self._frames, mapped_part(scene, sights), scene.optics.lens
        was_mirrored, frames["state"][index] = frames["state"][index] == State.MIRRORED, State.LOST
        sightings = [Sighting(scene.markers.corners[m], q) for m, q in zip(mapped.markers, mapped.quads, strict=True)]
        if not sightings:
            return
        views = []
        if was_mirrored or len(sightings) == 1:
            options = possible_poses(sightings, lens)
            views = [View.of(pose) for error, pose in options if was_mirrored or error < 3 * max(options[0][0], 0.1)]
        elif located := locate(Detection(sightings, None, []), lens):
            views = [View.of(located.anchor_from_camera)]
        if was_mirrored:
            right = View.at(frames["place"][index])
            views.sort(key=lambda view: float(np.linalg.norm(view.step_from(right)[:3])))
        elif any(np.linalg.norm(view.step_from(views[0])[:3]) > 0.05 for view in views):
            return  # its tilt is open
        if views and (fit := fit_frame(scene, mapped, views[0], np.zeros(6))):
            frames["state"][index] = State.MOVING
            self._store(index, fit, np.zeros((6, 6)))

    def _store(self, index: int, fit: Fit, covariance: Floats) -> None:
        frame = self._frames[index]
        frame["place"], frame["information"], frame["error_px"] = fit.view.place, fit.information, fit.error_px
        frame["markers"] = len(fit.matches.sights[fit.matches.on_print].markers)
        covariance = covariance + np.linalg.inv(fit.information)
        frame["expected_px"], frame["expected_cm"] = expected_error(fit.optics, fit.view, covariance)
