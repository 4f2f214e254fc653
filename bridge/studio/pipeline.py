"""From a camera's picture to the composite. It reads no clock and no socket."""

from dataclasses import dataclass

from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.bridge.studio.content import Content
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location, Tracker
from nreal_observer.devices.cameras.camera import Picture


@dataclass(frozen=True)
class Pipeline:
    tracker: Tracker
    content: Content
    renderer: Renderer

    def compose(self, picture: Picture, stage: Stage) -> Location:
        """Draws the stage, as it was when the picture was taken, onto the picture. It stays plain if not located."""
        location = self.tracker.track(picture.rgb, picture.t_ns)
        if isinstance(location, Located):
            lens, anchor_from_camera = location.lens, location.anchor_from_camera
            items = list(self.content.items(stage.placements_at(picture.t_ns), stage.assets, lens, anchor_from_camera))
            if layer := self.renderer.draw(items, lens, anchor_from_camera):
                layer.blend_onto(picture.rgb)
        return location
