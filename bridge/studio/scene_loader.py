"""Applies edits of the scene file while the live picture goes on."""

from collections.abc import Callable, Sequence
from functools import partial

from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.pipeline.frame_pipeline import FramePipeline
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.studio.worker import Worker


class SceneLoader:
    """Reads an edited scene's models on another thread, and then hands the scene to the drawing thread."""

    def __init__(
        self,
        pipeline: FramePipeline,
        mattes: Sequence[PersonMatte],
        *,
        on_loaded: Callable[[Scene], None],
        on_drawing_thread: Callable[[Callable[[], None]], None],
        warn: Callable[[str], None],
    ) -> None:
        self._pipeline = pipeline
        self._mattes = mattes
        self._on_loaded = on_loaded
        self._on_drawing_thread = on_drawing_thread
        self._model_worker = Worker("Loading the scene", warn)

    def load(self, scene: Scene) -> None:
        """Returns at once."""
        self._model_worker.submit(partial(self._load_models, scene))

    def _load_models(self, scene: Scene) -> None:
        self._pipeline.preload(scene)
        self._on_loaded(scene)
        self._on_drawing_thread(partial(self._pipeline.set_scene, scene))
        for matte in self._mattes:
            self._on_drawing_thread(partial(matte.restyle, scene.matte))
