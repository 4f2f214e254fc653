"""Decides what each picture is needed for, and composes no more than that."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from nreal_observer.bridge.orders import camera_preview
from nreal_observer.bridge.reports import StudioStatus
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.governor import Governor
from nreal_observer.bridge.studio.preview import MONITOR, Previewer
from nreal_observer.bridge.studio.programme import Programme, leader_of
from nreal_observer.bridge.studio.source import Source
from nreal_observer.bridge.studio.station import Station
from nreal_observer.bridge.take.records import WEARER, Cut
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture


class Director:
    """Every camera is tracked all along, so that a cut finds it located. One off air is drawn only for a viewer."""

    def __init__(
        self,
        stations: Sequence[Station],
        feed: FeedReader,
        programme: Programme,
        previewer: Previewer,
        governor: Governor,
        tell: Callable[[str], None],
    ) -> None:
        self.programme = programme
        self.previewer = previewer
        self._stations = stations
        self._feed = feed
        self._governor = governor
        self._tell = tell

    @property
    def cut(self) -> Cut:
        return self.programme.cut

    @property
    def leader(self) -> Station:
        """The camera whose frames clock the programme."""
        return self._stations[self.programme.leader - 1]

    def compose(self, station: Station, picture: Picture) -> Picture | None:
        """Returns the programme's picture, on the timeline, if this camera leads it."""
        started_ns, t_ns = time.perf_counter_ns(), station.time_of(picture)
        cut, own_preview = self.cut, camera_preview(station.number)  # read once, as another thread makes the cuts
        location = station.locate(picture)  # first, as the poses are still on their way
        is_on_air, is_leader = cut.camera == station.number, leader_of(cut) == station.number
        is_previewed = self.previewer.is_due(own_preview)
        if not (is_leader or is_previewed):
            return None
        located_ns = time.perf_counter_ns()
        self._feed.wait_for_poses(t_ns)
        posed_ns, pipeline, rgb = time.perf_counter_ns(), station.pipeline, picture.rgb
        pipeline.compositor.quality = self._governor.quality
        if (is_on_air or is_previewed) and (drawing := pipeline.draw(rgb, t_ns, location)):
            drawing.blend_onto(rgb)
        if is_previewed:
            own = rgb.copy() if is_on_air else rgb  # the programme adds to its own
            self.previewer.offer(own_preview, pipeline.with_aids(own, t_ns, location))
        if not is_leader:
            return None
        area = None if cut.camera == WEARER else pipeline.compositor.bars.area
        if cut.camera == WEARER:
            rgb = pipeline.wearers_view(t_ns, (rgb.shape[1], rgb.shape[0]))
        elif cut.inset:
            pipeline.add_inset(rgb[area.slices] if area else rgb, t_ns)
        shown = self.programme.show(Picture(rgb, t_ns), area)
        if self.previewer.is_due(MONITOR):
            self.previewer.offer(MONITOR, pipeline.with_aids(rgb, t_ns, location) if is_on_air else rgb)
        now_ns, waited_ns = time.perf_counter_ns(), posed_ns - located_ns
        station.tally.latencies_ns.append(now_ns - picture.t_ns - waited_ns)
        self._govern(now_ns, station.source, now_ns - started_ns - waited_ns, now_ns - posed_ns)
        return shown

    def describe(self, status: StudioStatus) -> StudioStatus:
        return replace(
            status,
            programme=self.cut.camera,
            inset=self.cut.inset,
            matte=self.leader.pipeline.matte,
            quality=self._governor.quality.name.lower(),
            is_quality_lowered=self._governor.is_lowered,
            outputs=self.programme.output_statuses(),
        )

    def _govern(self, now_ns: int, source: Source, busy_ns: int, drawing_ns: int) -> None:
        before = self._governor.quality
        self._governor.hear(now_ns, SECOND / float(source.rate), source.waiting, busy_ns, drawing_ns)
        if (quality := self._governor.quality) < before:
            self._tell(
                f"The render quality is lowered to {quality.name.lower()}, to keep up with the camera. "
                "A take loses nothing by that, and 'render' draws it at the best."
            )
        elif quality > before:
            self._tell(f"The render quality is raised to {quality.name.lower()}.")
