"""Turns the models' outlines into cutouts, with their depths and with any better edges that a foreground gives."""

import weakref
from collections import deque
from dataclasses import dataclass, replace

import cv2

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.body import BodyShape
from nreal_observer.bridge.matte.chroma_key import chroma_key
from nreal_observer.bridge.matte.foreground import Foreground, above, coverage, union
from nreal_observer.bridge.matte.foreground_matte import Search
from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.depth import CROP_PER_STATURE, Standings, match_wearers
from nreal_observer.bridge.matte.learned.edges import full_size_alpha
from nreal_observer.bridge.matte.learned.finder import MAX_REQUESTS, OutlineFinder
from nreal_observer.bridge.matte.learned.fusion import fused, is_before_screen, reach_of
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.people import PersonMask
from nreal_observer.bridge.matte.view import shrink
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import Vector
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import CameraFrame

MAX_HINTS_AGE_NS = 600 * MILLISECOND
SCREEN_SEARCH_NS = SECOND
HIDDEN_SHARE = 0.5  # a wearer with this much of their shape behind other people needs no outline


@dataclass(frozen=True)
class Sighting:
    """The people whom the models have found in one picture. The lists are in the same order."""

    outlines: list[Outline]
    masks: list[Image]  # at the working size
    reaches: list[Image]  # the masks with a margin
    standing_at: list[Vector]
    unfound: list[BodyShape]  # the wearers who are not among them


class LearnedMatte:
    """One camera's use of an `OutlineFinder`."""

    def __init__(self, finder: OutlineFinder) -> None:
        self.finder = finder
        self._standings = Standings()
        self._hints: Hints | None = None  # the last picture's, while every picture is asked for
        self._asked_ns = self._requested_ns = self._period_ns = 0
        # Frames that came while no people were wanted. Those that still wait to be drawn are alive.
        self._unrequested: deque[tuple[int, weakref.ref[CameraFrame]]] = deque(maxlen=MAX_REQUESTS)
        self._screen_due_ns = 0
        self._blobs: tuple[Crop, ...] = ()

    def request(self, frame: CameraFrame, t_ns: int, effort: float) -> None:
        """Starts on a picture whose content is not known yet, if the last ones had any."""
        self._period_ns, self._requested_ns = t_ns - self._requested_ns, t_ns
        if self._hints and 0 < t_ns - self._asked_ns <= MAX_HINTS_AGE_NS:
            self.finder.request(frame.rgb, t_ns, self._hints, effort=effort)
        else:
            self._unrequested.append((t_ns, weakref.ref(frame)))

    def is_ready(self, t_ns: int) -> bool:
        return self.finder.is_ready(t_ns)

    def find(self, search: Search, style: MatteStyle, located: Located | None, effort: float) -> Sighting:
        rgb, t_ns, view, outlines = search.rgb, search.t_ns, search.view, []
        if search.wanted:
            hints = Hints.of(rgb.shape[1], search.wanted, style, located, search.bodies)
            hints = replace(hints, blobs=self._blobs)
            outlines = self.finder.outlines(rgb, t_ns, hints, effort=effort)
            # A camera that is off air is drawn only now and then, for its preview.
            self._hints = hints if t_ns - self._asked_ns < 2.5 * self._period_ns else None
            self._asked_ns = t_ns
            while self._hints and self._unrequested:  # the finder needs the pictures in order, so none may be left out
                own_ns, reference = self._unrequested.popleft()
                if own_ns > t_ns and (frame := reference()):
                    self.finder.request(frame.rgb, own_ns, self._hints, effort=effort)
        scale = view.lens.width / rgb.shape[1]
        masks = [above(one.whole_mask((view.lens.width, view.lens.height), scale), 127) for one in outlines]
        skeletons = {one.person: one.scaled(scale).skeleton for one in outlines}
        wearers = match_wearers(skeletons, search.bodies)
        points = self._standings.update(skeletons, wearers, view, search.floor, t_ns)
        unfound = [
            body
            for body in search.bodies
            if not any(body is wearer for wearer in wearers.values())
            and not (masks and coverage(body.silhouette, union(view, masks)) > HIDDEN_SHARE)
        ]
        reaches = [reach_of(one, mask, scale) for one, mask in zip(outlines, masks, strict=True)]
        return Sighting(outlines, masks, reaches, list(points.values()), unfound)

    def suggest(self, missed: list[PersonMask], width: int) -> None:
        """Names people whom the models have missed, so that they are looked for there. `width` is the camera's."""
        blobs = []
        for matte in (person.matte for person in missed if not person.has_head):
            x, y, across, down = cv2.boundingRect(matte)
            crop = Crop(x + across / 2, y + down / 2, CROP_PER_STATURE * max(across, down, 1))
            blobs.append(crop.scaled(width / matte.shape[1]))
        self._blobs = tuple(blobs)

    def cutouts(
        self, sighting: Sighting, search: Search, foreground: Foreground | None, style: MatteStyle, quality: Quality
    ) -> list[Cutout]:
        rgb, wanted, cutouts = search.rgb, search.wanted, []
        if quality <= Quality.LOW or style.chosen == "model":
            foreground = None
        elif foreground is None and style.chosen == "auto" and sighting.outlines:
            foreground = self._screen(search, sighting, style)
        for index, outline in enumerate(sighting.outlines):
            if not (wanted and outline.window.is_near(wanted)):
                continue
            if foreground:
                own = sighting.masks[index]
                reach = sighting.reaches[index] & ~(union(search.view, sighting.masks) & ~own)
                outline = fused(outline, own, reach, foreground, own.shape[1] / rgb.shape[1])
            if found := full_size_alpha(outline, rgb, wanted, is_guided=quality > Quality.LOW):
                cutouts.append(Cutout(*found, sighting.standing_at[index]))
        return cutouts

    def _screen(self, search: Search, sighting: Sighting, style: MatteStyle) -> Foreground | None:
        """Returns the chroma key, if someone stands before a green or blue screen that the scene does not name."""
        if 0 < self._screen_due_ns - search.t_ns <= SCREEN_SEARCH_NS:
            return None
        keyed = chroma_key(shrink(search.rgb), None, style.sensitivity)
        pairs = zip(sighting.masks, sighting.reaches, strict=True)
        if keyed and any(is_before_screen(own, reach, keyed) for own, reach in pairs):
            return keyed
        self._screen_due_ns = search.t_ns + SCREEN_SEARCH_NS
        return None
