"""Asks the apps to draw the view of the camera on air, and decides how long a frame waits for their answer.

An app can draw only its present state, and a frame reaches us a little after it was taken. So the request is for the
pose that the camera is predicted to have when the app draws, and the frame of that moment uses the layer later. The
content then keeps its true time. For a camera that is too far behind to predict, each frame gets a layer of its own.
"""

import math
import time
from collections import deque
from typing import Literal, NamedTuple

from nreal_observer.bridge.imaging.warp import warp_of
from nreal_observer.bridge.studio.app_receiver import AppReceiver, LiveStream, wearer_view_request
from nreal_observer.bridge.studio.channel import CameraChannel
from nreal_observer.bridge.studio.programme import Programme
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, angle_between, from_degrees
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.devices.app_view.connection import LateFrame
from nreal_observer.devices.app_view.layers import Frustum
from nreal_observer.devices.app_view.wire import ViewRequest

VELOCITY_SPAN_NS = 200 * MILLISECOND
# A camera counts as too far behind from the first of these leads, until it is back under the second. A file's are
# shorter, because it can wait for a layer of its own, and is behind only for as long as the laptop is too slow.
MAX_LEAD_NS, CAUGHT_UP_NS = 400 * MILLISECOND, 300 * MILLISECOND
FILE_LEADS_NS = (200 * MILLISECOND, 130 * MILLISECOND)
LAG_SPAN_NS = SECOND  # a live camera catches up after a stall, so its least lag in this time counts
MAX_PREDICTED_METRES, MAX_PREDICTED_RADIANS = 0.4, 0.35
MARGIN, MAX_TANGENT = 0.06, 2.0  # the field of view is wider by this tangent, and by half of the predicted turn
MAX_HOLD_NS, HOLD_MARGIN_NS, COVERED = 250 * MILLISECOND, 10 * MILLISECOND, 0.9
FILE_HOLD_NS = SECOND  # a file loses nothing by waiting
PAUSE_NS = 2 * SECOND
# While frames are skipped, lost or not located, the last request is repeated, so that the take has layers for them.
REPEAT_AFTER_NS, REPEAT_EVERY_NS, REPEAT_FOR_NS = 55 * MILLISECOND, 30 * MILLISECOND, 10 * SECOND
INSET_EVERY = 3  # the app draws one view at a time, so the wearer's view takes one in so many requests
INSET_SHAPE = (16, 9)
ON_ITS_SIDE = Pose(rotation=from_degrees(z=90))


View = Literal["camera", "wearer"]


class _FirstRequest(NamedTuple):
    """The first request to one sender since a cut or a pause."""

    tag: int
    at_ns: int


class LiveViewRequester:
    """One camera's `ViewRequester`. Another thread calls `repeat`; the rest belongs to the drawing thread."""

    def __init__(self, receiver: AppReceiver, world: WorldState, channel: CameraChannel, programme: Programme) -> None:
        self._receiver, self._world, self._channel, self._programme = receiver, world, channel, programme
        self._hold_ns = MAX_HOLD_NS if channel.source.is_live else FILE_HOLD_NS
        self._poses: deque[tuple[int, Pose]] = deque(maxlen=60)
        self._lags: deque[tuple[int, int]] = deque(maxlen=240)  # when each frame was located, and how late it was
        self._is_behind = False
        self._view: View | None = None  # the one that was on air at the newest frame
        self._framed_ns = 0  # when that frame was located
        self._asked: tuple[int, dict[int, ViewRequest]] = (0, {})  # when, and the requests by sender
        self._repeated_ns = 0
        self._first: dict[int, _FirstRequest] = {}  # by sender
        self._sent: deque[tuple[int, int]] = deque(maxlen=60)  # each frame's scene time, and when it was requested
        self._count = 0

    @property
    def is_on_air(self) -> bool:
        return self._view_on_air() == "camera"

    def request(self, scene_ns: int, size: tuple[int, int], location: Location) -> None:
        poses, now_ns, views = self._poses, time.perf_counter_ns(), self._receiver.server.views
        if isinstance(location, Located):
            poses.append((scene_ns, location.anchor_from_camera))
            while len(poses) > 2 and scene_ns - poses[1][0] >= VELOCITY_SPAN_NS:
                poses.popleft()
        if (on_air := self._view_on_air()) != self._view or now_ns - self._asked[0] > PAUSE_NS:
            self._first, self._count = {}, 0
        self._view, self._framed_ns = on_air, now_ns
        if not (views and on_air):
            self._asked = (0, {})
            return
        self._note_lag(scene_ns, now_ns, max(view.response_ns for view in views.values()))
        # An inset is asked for at the full width too, or the shim would restart its encoder at each change.
        from_head = wearer_view_request(size if on_air == "wearer" else INSET_SHAPE, _width_for(size))
        wearers_request = dict.fromkeys(sorted(filter(self._is_shown, views))[:1], from_head)
        requests = wearers_request if on_air == "wearer" else {}
        # An app whose content is not on air is asked too, so that a render can choose it.
        for sender, view in views.items() if on_air == "camera" else ():
            anchor_from_world = self._world.alignment_of(sender, now_ns - (view.offset_ns or 0), scene_ns)
            if anchor_from_world and isinstance(location, Located):
                lead_ns = 0 if self._is_behind else min(now_ns - scene_ns + view.response_ns, MAX_LEAD_NS)
                pose, turn = self._predicted(lead_ns)
                requests[sender] = request_for(anchor_from_world.inverse() @ pose, location.lens, MARGIN + turn / 2)
        if requests:
            self._asked = (now_ns, requests)
            self._sent.append((scene_ns, now_ns))
        self._count += 1
        if on_air == "camera" and self._programme.cut.inset and self._count % INSET_EVERY == 0:
            requests = requests | wearers_request
        late = LateFrame(scene_ns, is_steady=self._channel.source.is_live) if self._is_behind else None
        for sender, request in requests.items():
            tag = self._receiver.server.request(sender, request, late)
            if tag and (sender not in self._first or tag <= self._first[sender].tag):  # a new connection counts from 1
                self._first[sender] = _FirstRequest(tag, now_ns)

    def repeat(self, now_ns: int) -> None:
        asked_ns, requests = self._asked
        is_due = REPEAT_AFTER_NS < now_ns - asked_ns < REPEAT_FOR_NS and now_ns - self._repeated_ns > REPEAT_EVERY_NS
        if is_due and not self._is_behind and self._view == self._view_on_air():
            self._repeated_ns = now_ns
            for sender, request in requests.items():
                self._receiver.server.request(sender, request)

    def delay_for(self, scene_ns: int) -> int:
        streams, views = self._receiver.streams, self._receiver.server.views
        casts = [one for one in streams.values() if one.history.kind != "app view" and one.left_ns is None]
        delays = [self._usual_delay(stream, scene_ns) for stream in casts]
        if views and (on_air := self._view_on_air()):
            if on_air != self._view:  # there has just been a cut, and the next frame will ask for the new view
                delays.append(self._framed_ns + MAX_HOLD_NS - scene_ns)
            else:
                senders = filter(self._is_shown, views.keys() & self._first.keys())
                delays += [self._delay_of(sender, scene_ns) for sender in senders]
        return max(delays, default=0)

    def _view_on_air(self) -> View | None:
        """Returns the view that this camera's frames now put in the programme."""
        if self._programme.leader != self._channel.number:
            return None
        return "wearer" if self._programme.cut.camera == WEARER else "camera"

    def _is_shown(self, sender: int) -> bool:
        headset, stream = self._programme.cut.headset, self._world.streams.get(sender)
        return headset is None or (stream is not None and stream.headset == headset)

    def _note_lag(self, scene_ns: int, now_ns: int, response_ns: int) -> None:
        """Decides whether the camera is too far behind.

        For a live camera only the arrival of its frames counts. A slow drawing must not change the times in the take.
        """
        if self._channel.source.is_live:
            video, (limit_ns, caught_up_ns) = self._channel.video, (MAX_LEAD_NS, CAUGHT_UP_NS)
            self._lags.append((now_ns, video.advanced_at_ns - (video.reached_ns or scene_ns)))
            lag_ns = min(lag_ns for at_ns, lag_ns in self._lags if now_ns - at_ns < LAG_SPAN_NS)
        else:
            lag_ns, (limit_ns, caught_up_ns) = now_ns - scene_ns, FILE_LEADS_NS
        self._is_behind = lag_ns + response_ns > (caught_up_ns if self._is_behind else limit_ns)

    def _predicted(self, lead_ns: int) -> tuple[Pose, float]:
        """Returns the camera's pose this long after its newest frame, and the angle by which it will have turned."""
        (first_ns, first), (last_ns, last) = self._poses[0], self._poses[-1]
        if not VELOCITY_SPAN_NS // 4 < last_ns - first_ns < 3 * VELOCITY_SPAN_NS:
            return last, 0.0
        metres, radians = math.dist(first.position, last.position), angle_between(first.rotation, last.rotation)
        limit = min(MAX_PREDICTED_METRES / max(metres, 1e-9), MAX_PREDICTED_RADIANS / max(radians, 1e-9))
        share = min(max(lead_ns, 0) / (last_ns - first_ns), limit)
        return first.towards(last, 1 + share), share * radians

    def _delay_of(self, sender: int, scene_ns: int) -> int:
        first, stream = self._first[sender], self._receiver.streams.get(sender)
        hold_ns = self._hold_ns
        layers = stream.history.layers if stream else ()
        if not (stream and any(layer.header and layer.header.tag >= first.tag for layer in layers)):
            return first.at_ns + hold_ns - scene_ns
        if self._is_behind and layers[-1].t_ns < scene_ns:
            sent_ns = next((sent_ns for t_ns, sent_ns in reversed(self._sent) if t_ns <= scene_ns), 0)
            is_flowing = not stream.arrivals or time.perf_counter_ns() - stream.arrivals[-1][0] < hold_ns
            return sent_ns + hold_ns - scene_ns if is_flowing else 0
        return self._usual_delay(stream, scene_ns)

    def _usual_delay(self, stream: LiveStream, scene_ns: int) -> int:
        """Returns how long after a frame's time the layer nearest to it usually comes, or 0 if none is awaited."""
        layers, arrivals = stream.history.layers, stream.arrivals.copy()
        if len(layers) < 2 or not arrivals:
            return 0
        half_period_ns = (layers[-1].t_ns - layers[0].t_ns) // (len(layers) - 1) // 2
        if not half_period_ns < scene_ns - layers[-1].t_ns < MAX_HOLD_NS + 2 * half_period_ns:
            return 0
        lateness_ns = sorted(lateness_ns for _, lateness_ns in arrivals)[int(COVERED * (len(arrivals) - 1))]
        return min(lateness_ns + half_period_ns + HOLD_MARGIN_NS, MAX_HOLD_NS)


def request_for(world_from_camera: Pose, lens: Lens, margin: float) -> ViewRequest:
    """Returns the request for a pinhole view that holds all of a lens's picture, and a margin around it."""
    seen = warp_of(lens).field
    sides = (lens.cx - seen.left, seen.right - lens.cx, lens.cy - seen.top, seen.bottom - lens.cy)
    focals = (lens.fx, lens.fx, lens.fy, lens.fy)
    left, right, top, bottom = (min(side / f + margin, MAX_TANGENT) for side, f in zip(sides, focals, strict=True))
    width = _width_for((lens.width, lens.height))
    if lens.height > lens.width:  # the shim's pictures are wider than tall, so the camera is turned on its side
        return ViewRequest(world_from_camera @ ON_ITS_SIDE, Frustum(bottom, top, left, right), width)
    return ViewRequest(world_from_camera, Frustum(left, right, top, bottom), width)


def _width_for(size: tuple[int, int]) -> int:
    return min(round(max(size) * (1 + 2 * MARGIN)), 0xFFFF)
