"""Finds each person's matte and depth, with the learned matte and with whatever else the picture allows."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.background import BackgroundSubtractor
from nreal_observer.bridge.matte.body import bodies_in
from nreal_observer.bridge.matte.clean_plate import CleanPlate
from nreal_observer.bridge.matte.foreground import union
from nreal_observer.bridge.matte.foreground_matte import ForegroundMatte, Search
from nreal_observer.bridge.matte.full_size import to_cutout
from nreal_observer.bridge.matte.hands import Hand, with_hands
from nreal_observer.bridge.matte.learned.finder import LEAST_EFFORT, OutlineFinder
from nreal_observer.bridge.matte.learned.learned_matte import LearnedMatte
from nreal_observer.bridge.matte.plate_builder import SampledFrame, build_plates
from nreal_observer.bridge.matte.plate_file import read_plate
from nreal_observer.bridge.matte.status import MatteStatus
from nreal_observer.bridge.matte.view import MatteView, shrink, work_size
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import CameraFrame

PLATE_SAMPLES = 32  # pictures that are enough to build a clean plate from
# At a low quality, a foreground's matte is reused for this long: at 30 fps, for two or for three pictures.
REUSE_NS = {Quality.LOW: 50 * MILLISECOND, Quality.LOWEST: 85 * MILLISECOND}
EFFORTS = {Quality.REDUCED: 0.6, Quality.LOW: 0.4, Quality.LOWEST: 0.3}  # the drawing needs the cores then
NOT_SEEN = "The model sees nobody under a headset. Check the alignment, and keep the wearer's body in the picture."


class PersonMatte:
    """One camera's `MatteSource`.

    The learned matte outlines whom it can, and a foreground mask improves its edges. Everyone else is left to the
    `ForegroundMatte`. `finder` is the learned matte's, or else the reason why there is none.
    """

    def __init__(
        self, style: MatteStyle, warn: Callable[[str], None], finder: OutlineFinder | UserError | None = None
    ) -> None:
        self.quality = Quality.LIVE
        self.is_behind = False  # the camera's frames are piling up, and will soon be dropped
        self._warn = warn
        self._model_problem = str(finder) if isinstance(finder, UserError) else ""
        self._learned = None if finder is None or isinstance(finder, UserError) else LearnedMatte(finder)
        self._background = BackgroundSubtractor()
        self._set_style(style)

    @property
    def is_guessing(self) -> bool:
        return self.status.method == "body"

    @property
    def model_problem(self) -> str:
        """Why the models are not used although the style asks for them, with the fix. Otherwise it is empty."""
        return self._model_problem if self._style.uses_models else ""

    @property
    def worker_ms(self) -> float | None:
        """The recent time that the models' own thread spends on a picture, or None if there is no such thread."""
        return self._learned.finder.worker_ms if self._learned else None

    def restyle(self, style: MatteStyle) -> None:
        """Changes the style, and keeps what has been learned."""
        if style != self._style:
            self._set_style(style)

    def learn_background(self) -> None:
        """Takes the next pictures to show the empty room."""
        self._background.relearn()

    def request_people(self, frame: CameraFrame, t_ns: int) -> None:
        if self._learned and self._style.uses_models:
            self._learned.request(frame, t_ns, self._effort)

    def is_ready(self, t_ns: int) -> bool:
        return not self._learned or self._learned.is_ready(t_ns)

    def cutouts(
        self,
        rgb: Image,
        t_ns: int,
        located: Located | None,
        heads: list[Pose],
        floor: float,
        wanted: Rectangle | None,
        hands: Sequence[Hand] = (),
    ) -> list[Cutout]:
        """Returns the people inside `wanted`. Call it for every located picture, before anything is drawn on that.

        With no `located`, the camera is taken to be at eye height, and so the depths are only guesses.
        """
        style, others = self._style, self._foreground_matte
        if style.chosen == "off" or not (wanted or others.is_learning_due(t_ns)):
            return []
        view = MatteView.for_picture(rgb, located)
        bodies = bodies_in(view, heads, floor)
        search = Search(rgb, t_ns, view, floor, wanted, bodies, unfound=bodies)
        learned = self._learned if style.uses_models else None
        sighting = learned.find(search, style, located, self._effort) if learned else None
        if sighting:
            search = replace(search, unfound=sighting.unfound, explained=sighting.reaches)
        people, foreground = others.find(search, REUSE_NS.get(self.quality, 0))
        self.status = others.status
        if learned and sighting:
            learned.suggest(people, rgb.shape[1])
            is_guess = bool(people) and others.status.method == "body"
            count = len(people) + len(sighting.outlines)
            hint = others.status.hint if style.chosen == "chroma" else ""
            self.status = MatteStatus("body", NOT_SEEN, count) if is_guess else MatteStatus("model", hint, count)
        if not wanted:
            return []
        cutouts = [cutout for person in people if (cutout := to_cutout(person, rgb, wanted))]
        if learned and sighting:
            cutouts += learned.cutouts(sighting, search, foreground, style, self.quality)
        return cutouts if self.is_guessing else with_hands(cutouts, hands, bodies, rgb.shape[1])

    def learn_from_take(self, frames: Iterable[tuple[Image, Located | None, list[Pose]]], floor: float) -> None:
        """Builds clean plates from pictures that are spread over a take, in order, each with its head poses.

        Call it after `load_plate`, whose plate it completes.
        """
        if not self._foreground_matte.subtracts_background:
            return
        samples: list[SampledFrame] = []
        stride = 1
        for index, (rgb, located, heads) in enumerate(frames):
            if index % stride == 0:
                view = MatteView.for_picture(rgb, located)
                zones = union(view, [body.padded for body in bodies_in(view, heads, floor)])
                samples.append(SampledFrame(shrink(rgb), view, zones))
            if len(samples) > 2 * PLATE_SAMPLES:
                samples, stride = samples[::2], 2 * stride
        self._background.set_stored_plates(build_plates(samples, self._background.stored_plates))

    def copy_background(self) -> CleanPlate | None:
        """Returns a copy of the clean plate, which later pictures do not change, or None if there is none yet."""
        return deepcopy(self._background.usable_plate)

    def load_plate(self, folder: Path, stretch_to: tuple[int, int] | None = None) -> None:
        """Loads the clean plate that a take has stored. One that cannot be read gives a warning.

        `stretch_to` is the pictures' size, for a plate that may have been learned at another pixel aspect ratio.
        """
        try:
            if plate := read_plate(folder):
                plate = plate.resized(work_size(*stretch_to)) if stretch_to else plate
                self._background.set_stored_plates([plate])
        except UserError as error:
            self._warn(f"{error} The background is learned from the pictures instead.")

    @property
    def _effort(self) -> float:
        return LEAST_EFFORT if self.is_behind else EFFORTS.get(self.quality, 1)

    def _set_style(self, style: MatteStyle) -> None:
        self._style, self._foreground_matte = style, ForegroundMatte(style, self._background)
        self.status = MatteStatus("model") if self._learned and style.uses_models else self._foreground_matte.status
        if style.model and style.chosen == "model":
            instead = "The built-in models find" if self._learned else "The learned room or a body shape finds"
            self._warn(
                f"[matte] model '{printable(style.model)}' is not used, as ONNX models are no longer run. "
                f"{instead} people in its place. Remove that line."
            )
