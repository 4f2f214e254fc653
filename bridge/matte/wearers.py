"""The outline and depth of each person in a picture. It reads no clock: the same pictures give the same cutouts."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path

import cv2

from nreal_observer.bridge.matte.background import Background
from nreal_observer.bridge.matte.body import Body, bodies_in
from nreal_observer.bridge.matte.chroma import key_out
from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.matte.evidence import Evidence, share_of, union
from nreal_observer.bridge.matte.full_size import are_clear, enlarged
from nreal_observer.bridge.matte.pace import KEPT_NS, Lull
from nreal_observer.bridge.matte.people import MIN_PERSON_PX, Figure, find_people
from nreal_observer.bridge.matte.plate import Plate
from nreal_observer.bridge.matte.plate_file import read_plate
from nreal_observer.bridge.matte.segmenter import Segmenter
from nreal_observer.bridge.matte.status import MatteStatus
from nreal_observer.bridge.matte.steadier import Steadier
from nreal_observer.bridge.matte.style import MatteStyle
from nreal_observer.bridge.matte.survey import Glimpse, survey
from nreal_observer.bridge.matte.view import Pixels, View, shrink, work_size
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.tracking.solve import Located

PREVIEW_FRAMES = 32  # as many as `preview` needs
KEEP_STILL = "Put the camera on a tripod, and the true outline is learned by itself."
STEP_ASIDE = "Have the wearer step a metre aside for a moment, so that the room behind them is learned."
NO_SCREEN = "No green or blue screen is in view. Light it evenly, or set its color under [matte]."


class Wearers:
    def __init__(self, style: MatteStyle, warn: Callable[[str], None]) -> None:
        self.quality = Quality.LIVE
        self._warn = warn
        self._lull: Lull | None = None
        self._found: tuple[int, tuple[int, ...], list[Figure]] | None = None
        self._background = Background()
        self._steadier = Steadier()
        self._style = MatteStyle()
        self._segmenter: Segmenter | None = None
        self._fault = ""
        self.restyle(style)

    def restyle(self, style: MatteStyle) -> None:
        """Keeps what has been learned. A model that cannot be used is warned of, and the default takes its place."""
        before, self._style, self._lull, self._found = self._style, style, None, None
        if style.chosen != "model":
            self._segmenter, self._fault = None, ""
        elif self._segmenter is None or style.model != before.model:
            try:
                self._segmenter, self._fault = Segmenter(style.model or ""), ""
            except UserError as error:
                self._give_up_model(error)
        self.status = MatteStatus("off" if style.chosen == "off" else "body", self._fault)

    def learn_background(self) -> None:
        """Takes the next pictures as the empty room."""
        self._background.learn()

    def cutouts(
        self, rgb: Pixels, t_ns: int, located: Located, heads: list[Pose], floor: float, wanted: Rectangle | None
    ) -> list[Cutout]:
        """Call it for every located picture, before drawing on it. The cutouts lie within `wanted`."""
        style = self._style
        if style.chosen == "off" or not (wanted or (self._learns and self._is_due(t_ns))):
            return []
        if self._lull and not self._is_due(t_ns) and self._lull.lasts(rgb):
            return []
        found_ns, shape, figures = self._found or (0, (), [])
        if shape != rgb.shape or not 0 <= t_ns - found_ns < KEPT_NS.get(self.quality, 0):
            figures = self._figures(rgb, t_ns, _view(rgb, located), heads, floor, wanted)
        return [cutout for figure in figures if wanted and (cutout := enlarged(figure, rgb, wanted))]

    def _figures(
        self, rgb: Pixels, t_ns: int, view: View, heads: list[Pose], floor: float, wanted: Rectangle | None
    ) -> list[Figure]:
        style, bodies, self._lull, self._found = self._style, bodies_in(view, heads, floor), None, None
        evidence = self._evidence(rgb, t_ns, view, bodies)
        if evidence:
            before = union(view, [matte for matte in self._steadier.mattes if matte.shape == evidence.mask.shape])
            masks = (evidence.mask, evidence.unknown, before)
            if wanted and not self._is_due(t_ns) and are_clear(masks, wanted, before.shape[1] / rgb.shape[1]):
                return []
            figures = find_people(evidence, bodies, view, floor, before)
        else:
            shapes = [] if style.chosen == "background" else bodies
            figures = [Figure(body.soft, body.centre, has_head=True) for body in shapes if body.soft.any()]
        if self._learns:
            self._background.tend(t_ns, view, bodies, [figure.matte for figure in figures])
        figures = self._steadier.steady(figures, evidence.picture if evidence else None, t_ns, style.smoothing)
        self.status = self._status(evidence, bodies, len(figures))
        if evidence:
            self._found = (t_ns, rgb.shape, figures)
            if not figures and evidence.unknown is None and cv2.countNonZero(evidence.mask) < MIN_PERSON_PX:
                self._lull = Lull(rgb)
        return figures

    def preview(self, frames: Iterable[tuple[Pixels, Located, list[Pose]]], floor: float) -> None:
        """Learns from pictures spread over a take, in order, each with its heads. Call it after `load`."""
        if not self._learns:
            return
        glimpses: list[Glimpse] = []
        stride = 1
        for index, (rgb, located, heads) in enumerate(frames):
            if index % stride == 0:
                view = _view(rgb, located)
                zones = union(view, [body.clothed for body in bodies_in(view, heads, floor)])
                glimpses.append(Glimpse(shrink(rgb), view, zones))
            if len(glimpses) > 2 * PREVIEW_FRAMES:
                glimpses, stride = glimpses[::2], 2 * stride
        self._background.plate, self._background.kept = None, survey(glimpses, self._background.kept)

    def copy_background(self) -> Plate | None:
        """The background that has been learned, if any. Later pictures do not change the copy."""
        return deepcopy(self._background.learned)

    def load(self, folder: Path, stretch_to: tuple[int, int] | None = None) -> None:
        """`stretch_to` is the pictures' size, for a background that may have been learned with other pixels."""
        try:
            if plate := read_plate(folder):
                plate = plate.resized(work_size(*stretch_to)) if stretch_to else plate
                self._background.plate, self._background.kept = None, [plate]
        except UserError as error:
            self._warn(f"{error} The background is learned from the pictures instead.")

    @property
    def _learns(self) -> bool:
        return self._style.chosen in ("auto", "background") or bool(self._fault)

    def _is_due(self, t_ns: int) -> bool:
        """Whether this picture is needed whole, even if nobody is near the content."""
        return not self._learns or self._background.is_due(t_ns)

    def _evidence(self, rgb: Pixels, t_ns: int, view: View, bodies: list[Body]) -> Evidence | None:
        style = self._style
        if self._segmenter:
            try:
                return self._segmenter.segment(rgb, shrink(rgb), style.sensitivity)
            except UserError as error:
                self._give_up_model(error)
        if style.chosen == "chroma":
            return key_out(shrink(rgb), style.key_rgb, style.sensitivity)
        if not self._learns or self._background.is_waiting(t_ns):
            return None
        return self._background.look(shrink(rgb), t_ns, view, bodies, style.sensitivity)

    def _give_up_model(self, error: UserError) -> None:
        self._segmenter, self._fault = None, f"[matte] model '{self._style.model}': {error}"
        self._warn(self._fault)

    def _status(self, evidence: Evidence | None, bodies: list[Body], people: int) -> MatteStatus:
        if not self._learns:
            if evidence:
                return MatteStatus("model" if self._segmenter else "chroma", "", people)
            return MatteStatus("body", NO_SCREEN if self._style.chosen == "chroma" else "", people)
        if not evidence:
            return MatteStatus(
                "off" if self._style.chosen == "background" else "body", self._fault or KEEP_STILL, people
            )
        unknown = evidence.unknown
        if unknown is not None and any(share_of(body.shape, unknown) > 0.3 for body in bodies):
            return MatteStatus("body", self._fault or STEP_ASIDE, people)
        return MatteStatus("background", self._fault, people)


def _view(rgb: Pixels, located: Located) -> View:
    return View.of(located.lens.resized(rgb.shape[1], rgb.shape[0]), located.anchor_from_camera)
