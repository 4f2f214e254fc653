"""Opens a take for reading, whether it is whole, cut short or damaged. It changes nothing in the take."""

import logging
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take import records, recovery
from nreal_observer.bridge.take.app_streams import app_stream_damage
from nreal_observer.bridge.take.damage import MAX_TIME_NS, MIN_TIME_NS, Damage, DamageSummary, damage_lines, in_seconds
from nreal_observer.bridge.take.index import MAX_SPAN_NS, CameraIndex, Entry, LogIndex, TakeoverShifts
from nreal_observer.bridge.take.log import DamagedPlace, LogReader
from nreal_observer.bridge.take.stored_files import StoredFiles
from nreal_observer.bridge.take.video_check import add_videos, video_damage, video_files
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import LaterVersionError, UserError, os_reason
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

logger = logging.getLogger(__name__)

USUAL_OVERRUN_NS = SECOND  # a phone's frames are stored as they come, so they go on a little after the stop
LOG_LAG_NS = 100 * MILLISECOND  # a kill may leave the log this far behind the video
# Records of these kinds cannot be reconstructed, and each holds until the next of its kind.
LASTING_KINDS = {
    "AppStream": "the start of an app's own pictures and sound, so only its meshes are shown",
    "Cut": "a cut, so the wrong camera may be shown",
    "Delay": "a delay, so the content may be early or late",
    "LensUsed": "a lens, so the content may be out of place",
    "AnchorHidden": 'a switch of "Hide anchor"',
    "MatteSwitched": 'a switch of "People in front"',
    "QualityChanged": "a change of the live picture's quality",
    "SyncMarked": "the time of a beep and a flash",
    "VideoFailed": "the note that the live video could not be written",
    "ObjectHidden": "the hiding or showing of an object",
    "SceneChanged": "the time of a scene edit, which is not replayed",
    "WorldAligned": "an alignment, so the content may be out of place",
}


class Take:
    """An opened take. It indexes the log and checks every file once, and reads poses and frames again on demand."""

    def __init__(self, path: Path) -> None:
        self.folder = find_take(path)
        self._damage: list[Damage] = []
        self._reader = LogReader(self.folder / names.LOG)
        self.has_log = (self.folder / names.LOG).is_file()
        self._takeovers = TakeoverShifts(())
        log = LogIndex(self._entries())
        self._takeovers = TakeoverShifts(log.cameras.values())
        self._log = log = LogIndex(self._entries()) if self._reader.has_restored or self._takeovers else log
        logged_until_ns = max((times[-1] for times in self._frame_times()), default=log.last_ns or MIN_TIME_NS)
        add_videos(self.folder, log)
        self.manifest = self._read_manifest()
        self.cameras = log.cameras = self._listed_cameras()
        log.cuts = [cut for cut in log.cuts if cut.camera in (records.WEARER, *self.cameras)]
        self._substitutes: list[feed.FeedEntry] = []
        if log.has_lost_records or log.ended is None:
            self._damage += recovery.recover_cameras(self.folder, self.manifest, log)
        if log.has_lost_records:
            keys = {key for stored in self.files.scenes for key, style in stored.scene.objects.items() if style.model}
            self._substitutes, uncertain = recovery.recover_objects(log, keys)
            self._damage += uncertain

        self.sync_marks_ns, self.quality_changes = log.sync_marks_ns, log.quality_changes
        self.cuts, self.ended, self.alignments = log.cuts, log.ended, log.alignments
        self.headsets = {world: log.senders[n].headset for world, n in log.worlds.items() if n in log.senders}
        self.senders, self.lateness_ns = log.senders, log.lateness_ns
        self.is_anchor_on_wall = log.is_anchor_on_wall
        self.app_streams = list(log.app_streams.values())
        self.damaged_records = self._reader.damaged
        self.is_cut_short = log.ended is None or self._reader.is_torn
        self.ended_early_ns: int | None = None  # where the live video ended, if the frames go on
        self.start_ns, self.end_ns = self._span()
        self._damage[:0] = self._log_damage(logged_until_ns)
        logger.info("Opened the take %s: %.1f s, %d cameras", self.folder, self.seconds, len(self.cameras))

    @cached_property
    def files(self) -> StoredFiles:
        return StoredFiles(self.folder, self.manifest, self._log)

    @cached_property
    def damage(self) -> list[DamageSummary]:
        """Everything that is wrong with the take's files."""
        own = [*(one for camera in self.cameras.values() for one in video_damage(camera)), *self._damage]
        for stream in self.app_streams:
            own += app_stream_damage(self.folder, stream, self._log.app_stream_ends.get(stream.number))
        named = {damage.file for damage in own}
        every = [*own, *(damage for damage in self.files.damage if damage.file not in named - {names.LOG})]
        summaries = [in_seconds(damage, self.start_ns, self.seconds) for damage in every]
        for line in damage_lines(summaries):
            logger.warning("Damage in %s: %s", self.folder, line)
        return summaries

    @property
    def headset_names(self) -> list[str]:
        return list(dict.fromkeys(joined.headset for joined in self.senders.values()))

    def keys_of(self, headsets: list[str]) -> set[str]:
        """Returns the keys of these headsets' objects, but not those of their parts."""
        senders = {number for number, joined in self.senders.items() if joined.headset in headsets}
        return {added.key for added in self._log.objects.values() if added.sender in senders and added.parent is None}

    def keys_without_uploads(self) -> set[str]:
        """Returns the keys of the objects for which no app sent a mesh."""
        objects = self._log.objects
        parents = {(added.sender, added.parent) for added in objects.values()}
        return {added.key for name, added in objects.items() if added.parent is None and name not in parents}

    def read_log(self) -> Iterator[records.Record]:
        """Yields the log's records. A substitute for a lost record comes just before the first that needs it."""
        waiting = list(self._substitutes)
        for record in self._entries():
            if isinstance(record, DamagedPlace) or abs(record.t_ns) >= MAX_TIME_NS:
                continue
            if waiting:
                yield from (due := [one for one in waiting if _is_needed_by(one, record)])
                waiting = [one for one in waiting if one not in due]
            yield record

    def tracked(self, camera: int) -> Iterator[records.Tracked]:
        return self.records_of(camera, records.Tracked)

    def records_of(self, camera: int, kind: type[Entry]) -> Iterator[Entry]:
        return (one for one in self.read_log() if isinstance(one, kind) and one.camera == camera)

    def cut_at(self, t_ns: int) -> records.Cut:
        at = bisect_right(self.cuts, t_ns, key=lambda cut: cut.t_ns)
        return self.cuts[max(at - 1, 0)] if self.cuts else records.Cut(0, min(self.cameras, default=records.WEARER))

    def has_matte_at(self, t_ns: int) -> bool:
        """Returns whether "People in front" was on. A switch holds only after its own time."""
        return next((one.is_on for one in reversed(self._log.matte_switches) if one.t_ns < t_ns), True)

    def hides_anchor_at(self, t_ns: int) -> bool:
        return next((one.is_on for one in reversed(self._log.anchor_switches) if one.t_ns < t_ns), False)

    @property
    def ever_hides_anchor(self) -> bool:
        return any(switch.is_on for switch in self._log.anchor_switches)

    @property
    def last_frame_ns(self) -> int:
        """The time of a render's last frame, chosen so that it has as many frames as the live video."""
        is_counted = self.ended and self.ended.frames > 0 and self.ended_early_ns is None
        last_ns = self.start_ns + self._live_span_ns() if is_counted else self.end_ns
        # When a delay was shortened, the live video filled the difference with repeats, which a render does not need.
        camera = self.cameras.get(self.cut_at(last_ns).leader)
        shortened_ns = max(camera.shift_ns - camera.delay_ns, 0) if camera and is_counted else 0
        return max(last_ns - shortened_ns, self.start_ns)

    @property
    def seconds(self) -> float:
        return (self.last_frame_ns - self.start_ns) / SECOND + float(1 / self.manifest.frame_rate)

    def _entries(self) -> Iterator[records.Record | DamagedPlace]:
        try:
            for entry in self._reader.entries() if self.has_log else ():
                yield self._takeovers.restamped(entry) if isinstance(entry, records.CameraEntry) else entry
        except OSError as error:
            raise UserError(f"{self.folder / names.LOG}: cannot be read ({os_reason(error)}).") from None

    def _read_manifest(self) -> names.Manifest:
        try:
            return names.read_manifest(self.folder)
        except UserError as error:
            is_later = isinstance(error, LaterVersionError)
            if is_later or (manifest := recovery.rebuilt_manifest(self.folder, self._log)) is None:
                raise
        state = "damaged" if (self.folder / names.MANIFEST).exists() else "missing"
        self._damage.append(Damage(names.MANIFEST, f"is {state}, so the rate and the size are taken from the video."))
        return manifest

    def _listed_cameras(self) -> dict[int, CameraIndex]:
        cameras = {}
        for number, listed in enumerate(self.manifest.cameras, 1):
            camera = cameras[number] = self._log.camera(number)
            camera.name, camera.has_sound, camera.has_microphone = listed.name, listed.has_sound, listed.has_microphone
            camera.is_stereo = listed.is_stereo
        return cameras

    def _frame_times(self) -> list[list[int]]:
        return [times for camera in self._log.cameras.values() if (times := camera.frame_times())]

    def _live_span_ns(self) -> int:
        return round((self.ended.frames - 1) * SECOND / self.manifest.frame_rate) if self.ended else 0

    def _span(self) -> tuple[int, int]:
        """Returns the times of the first and the last frame."""
        log, spans = self._log, [(times[0], times[-1]) for times in self._frame_times()]
        if log.began_ns is None and not spans:
            raise UserError(f"{self.folder}: holds no frame. The recording ended before its first one was stored.")
        start_ns = min(first for first, _ in spans) if log.began_ns is None else log.began_ns
        last_frame_ns = max((last for _, last in spans), default=log.last_ns or start_ns)
        end_ns = max(self.ended.t_ns if self.ended else last_frame_ns, start_ns + self._live_span_ns())
        if spans and last_frame_ns > end_ns + USUAL_OVERRUN_NS and not self._is_end_confirmed(end_ns):
            self.ended_early_ns, end_ns = end_ns, last_frame_ns
        if end_ns - start_ns > MAX_SPAN_NS:
            raise UserError(f"{self.folder}: its log spans more than 48 hours, so it is damaged. Restore a copy.")
        return start_ns, max(end_ns, start_ns)

    def _is_end_confirmed(self, end_ns: int) -> bool:
        """Returns whether `Ended` is right although frames follow it, as while the studio waited for a second phone.

        A studio that kept up went on to track the camera on air just after the stop, and closed the take as soon as
        every camera had passed it. One that was far behind wrote `Ended` at the last frame that it had tracked.
        """
        tracked = {
            number: [stamp_ns - camera.delay_at(stamp_ns) for stamp_ns in camera.tracked_ns]
            for number, camera in self.cameras.items()
            if camera.tracked_ns
        }
        ended_ns, soon_ns = (self.ended.t_ns if self.ended else end_ns) + MILLISECOND, end_ns + USUAL_OVERRUN_NS
        kept_up = any(ended_ns < t_ns <= soon_ns for t_ns in tracked.get(self.cut_at(ended_ns).leader, ()))
        return kept_up and any(max(times) <= soon_ns for times in tracked.values())

    def _log_damage(self, logged_until_ns: int) -> Iterator[Damage]:
        log, lost = self._log, sum(damage.place.lost_bytes > 0 for damage in self._log.damage)
        outcome = f"What was in {lost} of them is lost." if lost else "All of it could be recovered."
        for damage in log.damage:
            problem = f"is damaged in {len(log.damage)} places. {outcome}"
            yield Damage(names.LOG, problem, damage.from_ns, damage.until_ns)
            if damage.place.kind in LASTING_KINDS and not damage.place.recovered:
                yield Damage(names.LOG, f"has lost {LASTING_KINDS[damage.place.kind]}.", damage.from_ns)
        if not self.has_log:
            yield Damage(names.LOG, "is missing, so the take has no poses and no content.")
        elif log.ended is None and logged_until_ns + LOG_LAG_NS < self.end_ns:
            problem = "is cut short and ends before the video, so the content stops moving and fades out."
            yield Damage(names.LOG, problem, logged_until_ns)
        elif log.ended is None:
            problem = "has no end: the take was cut short, by a kill or a full disk, and what came later is not in it."
            yield Damage(names.LOG, problem, self.end_ns)
        elif self._reader.is_torn:
            yield Damage(names.LOG, "is cut short, but only after the end of the recording.", MAX_TIME_NS)


def find_take(path: Path) -> Path:
    """Returns the take that a user means by its folder, its manifest or its recording. Its manifest may be lost."""
    folders = [path, path.parent if path.name == names.MANIFEST else Path(f"{path}.take")]
    folders += [names.take_beside(path)] if path.suffix.lower() == ".mp4" else []
    with_manifest = (folder for folder in folders if (folder / names.MANIFEST).is_file())
    if found := next(with_manifest, None) or next(filter(video_files, folders), None):
        return found
    reason = "is not a take" if path.exists() else "does not exist"
    raise UserError(f"{path}: {reason}. Give the folder NAME.take that lies beside a recording.")


def _is_needed_by(substitute: feed.FeedEntry, record: records.Record) -> bool:
    if isinstance(substitute, feed.ObjectAdded):
        moves = record.moves if isinstance(record, feed.Sampled) and record.sender == substitute.sender else []
        return any(move.id == substitute.id for move in moves)
    return isinstance(substitute, feed.SenderJoined) and getattr(record, "sender", None) == substitute.sender
