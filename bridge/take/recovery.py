"""Reconstructs a take's lost records and lost manifest from the rest of the take."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
from msgspec import structs

from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take import footage, records
from nreal_observer.bridge.take.damage import MAX_TIME_NS, MIN_TIME_NS, Damage
from nreal_observer.bridge.take.index import CameraIndex, LogIndex
from nreal_observer.bridge.take.matroska import open_matroska
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.lens import lens_for_picture
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.devices.media.frames import USUAL_RATE, plausible_rate
from nreal_observer.devices.media.tracks import running_rate

MAX_DELAY_NS = 2 * SECOND


def rebuilt_manifest(folder: Path, log: LogIndex) -> names.Manifest | None:
    """Returns a manifest made from the log and the videos, or None if there is no frame to take the size from."""
    cameras = [log.camera(number) for number in range(1, max(log.cameras, default=0) + 1)]
    opening = log.cameras.get(log.cuts[0].camera) if log.cuts else None
    for camera in [opening, *cameras] if opening else cameras:
        if size := _frame_size(camera):
            rate = running_rate([t_ns / SECOND for t_ns in camera.frame_times()])
            if log.ended and log.began_ns is not None and log.ended.frames > 1 and log.ended.t_ns > log.began_ns:
                live_rate = (log.ended.frames - 1) * SECOND / (log.ended.t_ns - log.began_ns)
                # The recording had the rate that the camera declared, and the camera may have run slower.
                rate = rate if rate and abs(live_rate / rate - 1) < 0.1 else round(live_rate)
            channels = map(_sound_channels, cameras)
            return names.Manifest(
                recorded="at an unknown time",
                rate=Fraction(plausible_rate(rate, USUAL_RATE)).as_integer_ratio(),
                size=size,
                cameras=[names.TakeCamera("unknown", count > 0, is_stereo=count == 2) for count in channels],
                logo=next((path.name for path in sorted(folder.glob("logo.*"))), None),
            )
    return None


def recover_cameras(folder: Path, manifest: names.Manifest, log: LogIndex) -> Iterator[Damage]:
    """Fills in a lost Began, first Cut, Delay, rotation or LensUsed, and reports each that stays uncertain."""
    tracked = [camera for camera in log.cameras.values() if camera.tracked_ns]
    first = min(tracked, key=lambda camera: camera.tracked_ns[0] - camera.shift_ns, default=None)
    if log.has_lost_records and log.cuts and first and log.cuts[0].t_ns > first.tracked_ns[0] - first.shift_ns:
        others = [camera for camera in tracked if camera.number != log.cuts[0].camera] or [first]
        log.cuts.insert(0, records.Cut(0, others[0].number))
    # The recording began with the first frame that was tracked for the camera on air.
    leader = log.cameras.get(log.cuts[0].leader if log.cuts else 1)
    if leader and leader.tracked_ns:
        if log.began_ns is None:
            log.began_ns = leader.tracked_ns[0] - leader.shift_ns
        delay_ns = leader.tracked_ns[0] - log.began_ns
        if log.has_lost_records and _lacks_first_delay(leader) and abs(delay_ns) <= MAX_DELAY_NS:
            leader.delays.insert(0, records.Delay(0, leader.number, delay_ns))
    for camera in tracked:
        if log.has_lost_records and not camera.delays:
            problem = f"has lost the delay of camera {camera.number}. Render with --delay if you know it."
            yield Damage(names.LOG, problem)
    for camera in log.cameras.values():
        yield from _recover_rotation(camera, manifest.size if camera is leader else None)
        if not any(used.is_known for used in camera.lenses) and (size := _frame_size(camera)):
            with suppress(UserError):
                lens, _ = lens_for_picture(read_lens(str(folder / names.lens_name(camera.number))), *size)
                camera.lenses = [records.LensUsed(0, camera.number, lens, True)]


def recover_objects(log: LogIndex, scene_keys: Collection[str]) -> tuple[list[feed.FeedEntry], list[Damage]]:
    """Returns substitutes for each lost SenderJoined and ObjectAdded that has poses, and what stays uncertain."""
    substitutes: list[feed.FeedEntry] = []
    damage = []
    for (sender, _), t_ns in log.first_moved_ns.items():
        if sender not in log.senders:
            rest_after_ns = 0 if sender in log.senders_with_clocks else feed.STOCK_REST_AFTER_NS
            log.senders[sender] = feed.SenderJoined(t_ns, sender, f"unknown-{sender}", rest_after_ns)
            substitutes.append(log.senders[sender])
    unnamed = {name: t_ns for name, t_ns in log.first_moved_ns.items() if name not in log.objects}
    keys_by_id = {added.id: added.key for added in log.objects.values()}  # a stock app keeps its ids when it returns
    parents = {added.parent for added in log.objects.values()}
    unused = sorted(set(scene_keys) - set(keys_by_id.values()))
    for (sender, object_id), t_ns in unnamed.items():
        key = keys_by_id.get(object_id) or (unused[0] if len(unnamed) == len(unused) == 1 else None)
        if key or object_id in parents:
            log.objects[sender, object_id] = feed.ObjectAdded(t_ns, sender, object_id, key or f"object {object_id}")
            substitutes.append(log.objects[sender, object_id])
        outcome = "is drawn with its own meshes" if object_id in parents else "is not drawn"
        outcome = f"is taken to be '{printable(key)}'" if key else outcome
        damage.append(Damage(names.LOG, f"has lost the name of an object, which {outcome}.", t_ns))
    for added in log.objects.values():
        if added.look and not added.look.assets <= log.assets:
            problem = f"lacks a mesh or a texture of '{printable(added.key)}'."
            damage.append(Damage(names.LOG, problem, added.t_ns))
    for world, sender in log.worlds.items():
        if world not in log.alignments:
            problem = f"has lost the alignment of headset {printable(log.senders[sender].headset)}."
            damage.append(Damage(names.LOG, f"{problem} The scene's [headset] is used in its place."))
    return substitutes, damage


def _lacks_first_delay(camera: CameraIndex) -> bool:
    return not camera.delays or camera.delays[0].t_ns > camera.tracked_ns[0]


def _recover_rotation(camera: CameraIndex, opening_size: tuple[int, int] | None) -> Iterator[Damage]:
    """Restores a lost quarter turn, where a frame is upright and its lens or the video is not, or the reverse.

    The direction of the turn is not known.
    """
    for index in camera.segments:
        if not (index.is_inferred and (size := _frame_size(CameraIndex(camera.number, segments=[index])))):
            continue
        used = [used.lens for used in camera.lenses if used.t_ns <= max(index.times_ns)]
        upright = (used[-1].width, used[-1].height) if used else opening_size
        if upright and (size[0] - size[1]) * (upright[0] - upright[1]) < 0:
            known = (other.segment.rotation for other in camera.segments if other.segment.rotation % 180)
            index.segment = structs.replace(index.segment, rotation=next(known, 90))
            problem = f"has lost which way up {index.segment.file} is, so its picture may be upside down."
            span = (min(index.times_ns) - camera.shift_ns, max(index.times_ns) - camera.shift_ns + MILLISECOND)
            yield Damage(names.LOG, problem, *span)


def _frame_size(camera: CameraIndex) -> tuple[int, int] | None:
    first = next(footage.read_frames(camera, MIN_TIME_NS, MAX_TIME_NS, lambda _: None), None)
    return (max(first.size[0], 2), max(first.size[1], 2)) if first else None


def _sound_channels(camera: CameraIndex) -> int:
    for index in camera.segments:
        with suppress(OSError, av.FFmpegError):
            if index.path:
                with open_matroska(index.path, index.scan) as container:
                    codecs = (track.codec_context for track in container.streams.audio)
                    return max((codec.channels for codec in codecs if codec), default=0)
    return 0
