"""The baseline's renderer: the whole frame with four samples a pixel, one texture and one light."""

from typing import Any

import moderngl
import numpy as np

from nreal_observer.bridge.graphics.context import create_context
from nreal_observer.bridge.models.model import Mesh, matrix_of
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose

VERTEX = """#version 330
uniform mat4 clip_from_model, anchor_from_model;
in vec3 position, normal;
in vec2 uv;
out vec3 facing;
out vec2 place;
void main() {
    gl_Position = clip_from_model * vec4(position, 1);
    facing = mat3(anchor_from_model) * normal;
    place = uv;
}"""
FRAGMENT = """#version 330
uniform sampler2D surface;
in vec3 facing;
in vec2 place;
out vec4 color;
void main() {
    color = vec4(texture(surface, place).rgb * (0.4 + 0.6 * max(normalize(facing).y, 0)), 1);
}"""
NEAR, FAR = 0.05, 50.0


class PlainRenderer:
    """Draws one mesh in the simplest way, as a baseline for our renderer."""

    def __init__(self, mesh: Mesh, lens: Lens) -> None:
        assert mesh.uvs is not None
        assert mesh.material.texture
        self._size = size = (lens.width, lens.height)
        self._context = context = create_context()
        self._program: Any = context.program(vertex_shader=VERTEX, fragment_shader=FRAGMENT)
        vertices = context.buffer(np.hstack([mesh.positions, mesh.normals, mesh.uvs]).astype("f4").tobytes())
        indices = context.buffer(mesh.indices.astype("u4").tobytes())
        self._array = context.vertex_array(self._program, [(vertices, "3f 3f 2f", "position", "normal", "uv")], indices)
        rgba = mesh.material.texture.rgba
        self._texture = context.texture(rgba.shape[1::-1], 4, rgba.tobytes())
        self._texture.build_mipmaps()
        colour, depth = context.renderbuffer(size, samples=4), context.depth_renderbuffer(size, samples=4)
        self._sampled, self._resolved = context.framebuffer(colour, depth), context.simple_framebuffer(size)
        self._projection = np.diag(
            [2 * lens.fx / lens.width, -2 * lens.fy / lens.height, (NEAR + FAR) / (NEAR - FAR), 0]
        )
        self._projection[2, 3], self._projection[3, 2] = 2 * NEAR * FAR / (NEAR - FAR), -1

    def draw(self, pose: Pose, scale: float, anchor_from_camera: Pose) -> Image:
        model = matrix_of(pose, scale)
        clip_from_model = self._projection @ matrix_of(anchor_from_camera.inverse()) @ model
        self._program["clip_from_model"].write(clip_from_model.T.astype("f4").tobytes())
        self._program["anchor_from_model"].write(model.T.astype("f4").tobytes())
        self._sampled.use()
        self._sampled.clear()
        self._context.enable(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        self._context.front_face = "cw"
        self._texture.use()
        self._array.render()
        self._context.copy_framebuffer(self._resolved, self._sampled)
        return np.frombuffer(self._resolved.read(components=4), np.uint8).reshape(*self._size[::-1], 4)

    def close(self) -> None:
        self._context.release()
