"""Draws the depth of the real furniture, so that it can hide pixels that were not drawn here."""

import moderngl
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.render_targets import RenderTargets
from nreal_observer.bridge.graphics.view import PinholeView
from nreal_observer.bridge.imaging.layer import Rectangle

VERTEX_SHADER = """#version 330
uniform mat4 clip_from_anchor;
in vec3 position;
out float depth;
void main() {
    gl_Position = clip_from_anchor * vec4(position, 1.0);
    depth = gl_Position.w;
}"""
FRAGMENT_SHADER = """#version 330
in float depth;
out vec4 inverse_depth;
void main() {
    inverse_depth = vec4(1.0 / depth);
}"""


class FurnitureDepthRenderer:
    """Holds one room's furniture as a single mesh. Use it inside its OpenGL context."""

    def __init__(self, context: moderngl.Context, targets: RenderTargets, furniture: DrawList) -> None:
        self.furniture = furniture
        self._context, self._targets = context, targets
        self._program = context.program(VERTEX_SHADER, FRAGMENT_SHADER)
        corners = [
            mesh.positions[mesh.indices.ravel()] @ matrix[:3, :3].T + matrix[:3, 3]
            for mesh, matrix in zip(furniture.meshes, furniture.matrices, strict=True)
        ]
        buffer = context.buffer(np.concatenate(corners).astype(np.float32).tobytes())
        self._triangles = context.vertex_array(self._program, [(buffer, "3f", "position")])

    def draw(self, view: PinholeView, area: Rectangle) -> NDArray[np.float32]:
        """Returns the inverse depth in an area of the ideal image. It is 0 where there is no furniture."""
        context, matrix = self._context, view.clip_from_anchor(area, self.furniture.corners)
        self._targets.begin(area.size, dtype="f4")
        self._program["clip_from_anchor"] = tuple(matrix.T.ravel())
        context.enable_only(moderngl.BLEND)
        context.blend_equation = (moderngl.MAX, moderngl.MAX)  # the nearest surface wins, with no depth buffer
        self._triangles.render()
        context.blend_equation = (moderngl.FUNC_ADD, moderngl.FUNC_ADD)
        return np.ascontiguousarray(self._targets.read()[..., 0], np.float32)
