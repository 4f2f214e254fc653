"""Brings the saved set-up back at the start of `serve`, and saves it again whenever it changes."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Self

from msgspec import structs

from nreal_observer.bridge.cli import setup_options
from nreal_observer.bridge.cli.camera_choices import is_played_file
from nreal_observer.bridge.ipc.events import CameraStatus, Event, RelayReady, StudioReady, StudioStatus
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.ipc.settings import NO_CAMERA, PHONE
from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.storage.redaction import register_secrets
from nreal_observer.bridge.storage.setup_file import Setup, SetupCamera, read_setup
from nreal_observer.bridge.storage.setup_store import SetupStore, setup_path
from nreal_observer.calibration.base.errors import LaterVersionError, UserError
from nreal_observer.calibration.base.output_files import refuse_inside_take
from nreal_observer.calibration.base.user_files import error_context

SAVED, NONE = "saved", "none"
AFRESH = "'serve --forget all' starts afresh."


def setup_choice(text: str) -> str:
    if text.lower() in (SAVED, NONE):
        return text.lower()
    if not text.lower().endswith(".toml"):
        raise ValueError(f"'{text}' is not {SAVED}, {NONE}, or the name of a .toml file.")
    return text


class SetupKeeper:
    """Holds the run's set-up, which is the saved one with the options in its place. Use it in a `with`.

    Nothing is saved before the service is ready, so options with which it cannot start change nothing.
    """

    def __init__(self, choice: str | None, forget: Sequence[str], given: Mapping[str, Any]) -> None:
        """`choice` is the value of --setup, and `given` has the options that were typed."""
        self.notes: list[str] = []  # for the greeting
        self._store: SetupStore | None = None
        self._restored: list[str] = []
        self._awaited: set[type] = {RelayReady, StudioReady}
        self._statuses: dict[int, CameraStatus] = {}
        self._is_unsaved = True
        self._has_warned = False
        try:
            self._saved = self._open(choice, forget, given)
            self.setup = self._restore(given)
        except BaseException:
            self._close()
            raise
        self._first_cameras = self.setup.camera
        # A played file never comes back, so the saved cameras stay as they are.
        self._keeps_cameras = any(map(is_played_file, given.get("camera", ())))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._close()
        if isinstance(error, UserError) and self._awaited and self._restored:
            separator = " " if "\n" in str(error) else "\n"
            advice = f"The saved set-up gave: {', '.join(self._restored)}. An option overrides it, and {AFRESH}"
            raise UserError(f"{error}{separator}{advice}") from None

    def on_event(self, event: Event, phones: Mapping[int, str], warn: Callable[[str], None]) -> None:
        """Saves what an event shows to have changed. `phones` has the id of each camera's phone."""
        self._awaited.discard(type(event))
        before = self.setup
        if isinstance(event, RelayMemory):
            locked_in = None if event.locked_in is None else tuple(sorted(event.locked_in))
            self.setup = structs.replace(before, locked_in=locked_in)
        elif isinstance(event, StudioStatus) and event.cameras:
            self._statuses = dict(enumerate(event.cameras, 1))
            switches = {"inset": event.inset, "people_in_front": event.matte, "hide_anchor": event.hides_anchor}
            self.setup = structs.replace(before, **switches)
        # A phone is paired between two statuses, and the service may stop before the next.
        cameras = (_updated(one, self._statuses.get(n), phones.get(n)) for n, one in enumerate(self._first_cameras, 1))
        self.setup = structs.replace(self.setup, camera=tuple(cameras))
        if self._store and not self._awaited and (self._is_unsaved or self.setup != before):
            self._is_unsaved = False
            try:
                self._store.update(self._with_changes)
                self._saved, self._has_warned = self.setup, False
            except UserError as error:
                if not self._has_warned:
                    self._has_warned = True
                    warn(f"The set-up is not saved for the next run. {error}")

    def save_booth(self, booth: BoothSettings) -> None:
        """Any thread may call it."""
        register_secrets(booth.screen_key)
        if self._store:
            self._store.update(lambda stored: structs.replace(stored, booth=booth))

    def _with_changes(self, stored: Setup) -> Setup:
        """Applies only what this run has changed since it last saved, so that an edit by hand stays."""
        changes = {key: new for key, new in structs.asdict(self.setup).items() if new != getattr(self._saved, key)}
        if self._keeps_cameras:
            changes = {key: new for key, new in changes.items() if key not in ("camera", "starts_on_wearer")}
        return structs.replace(stored, **changes)

    def _open(self, choice: str | None, forget: Sequence[str], given: Mapping[str, Any]) -> Setup:
        """Reserves and reads the file, unless this run is not to use it."""
        if choice == NONE:
            if forget:
                raise UserError("--forget changes the saved set-up, and --setup none leaves it alone. Give only one.")
            return Setup()
        path = setup_path(Path.cwd()) if choice in (None, SAVED) else Path(str(choice)).absolute()
        one_off = None if choice else _one_off_reason(given)
        if forget or not one_off:
            refuse_inside_take(path)
            try:
                self._store = SetupStore(path)
            except TimeoutError:
                if choice or forget:
                    raise UserError(f"{path}: another 'serve' is using this set-up. Stop that one first.") from None
                self.notes.append(
                    "Another 'serve' is using this folder's set-up, so this one neither uses nor saves it."
                )
                return Setup()
        if self._store and forget:
            self._forget(self._store, forget)
        if not one_off:
            return _read(path)
        self._close()
        if path.exists():
            self.notes.append(f"A run with {one_off} neither uses nor changes the saved set-up. '--setup saved' does.")
        return Setup()

    def _forget(self, store: SetupStore, words: Sequence[str]) -> None:
        """Changes the file at once, so that a token stays revoked even if this run fails."""
        if setup_options.ALL in words:
            if old := store.set_aside():
                self.notes.append(f"The earlier set-up is kept as {old}.")
            return
        _read(store.path)
        store.update(lambda stored: reduce(setup_options.without, words, stored))

    def _restore(self, given: Mapping[str, Any]) -> Setup:
        if self._store and "camera" not in given:
            with error_context(self._store.path):
                setup_options.check_restored(Setup(camera=tuple(SetupCamera(one.source) for one in self._saved.camera)))
        try:
            setup = setup_options.overridden(self._saved, given)
        except UserError as error:
            if self._store and self._saved.camera and "camera" not in given:
                raise UserError(
                    f"{error}\nThe cameras are those of {self._store.path}, as --camera is not given."
                ) from None
            raise
        if self._store:
            restored = setup_options.restored_part(setup, given)
            with error_context(self._store.path):
                setup_options.check_restored(restored)
            self._restored = setup_options.described(restored)
            has_link = restored.token and any(one.source == PHONE for one in setup.camera)
            if parts := self._restored + ["the phone's link"] * bool(has_link):
                self.notes.append(f"The saved set-up is back: {', '.join(parts)}.")
                self.notes.append(f"It is in {self._store.path}. Options override it, and {AFRESH}")
            else:
                self.notes.append(f"The set-up is saved for the next run, in {self._store.path}.")
        setup = structs.replace(setup, token=setup.token or secrets.token_urlsafe(12))
        register_secrets(setup.token)
        return setup

    def _close(self) -> None:
        store, self._store = self._store, None
        if store:
            store.close()


def _read(path: Path) -> Setup:
    try:
        return read_setup(path)
    except UserError as error:
        remedy = "Or" if isinstance(error, LaterVersionError) else "Correct it, or"
        raise UserError(f"{error}\n{remedy} add '--forget all', which renames it and starts afresh.") from None


def _one_off_reason(given: Mapping[str, Any]) -> str | None:
    """Names what makes a run a single job. A script's job must give the same result whatever ran before it."""
    if any(map(is_played_file, given.get("camera", ()))):
        return "a video file"
    return next((f"--{name}" for name in ("record", "duration") if name in given), None)


def _updated(first: SetupCamera, status: CameraStatus | None, phone: str | None) -> SetupCamera:
    """Returns a camera as it is now. `first` is that camera at the start of the run."""
    if status is None or first.source == NO_CAMERA:
        return first
    is_its_own = first.source != PHONE or (status.device or first.phone) == phone
    return structs.replace(first, phone=phone, delay_ms=status.typed_delay_ms if is_its_own else None)
