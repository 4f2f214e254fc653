// Copies WebXR's camera texture to a canvas, from which a frame can be encoded, and works out that picture's lens.

const MAX_SIDE = 1280;
const BLOCK = 16; // some Android encoders crop any other size

// One triangle covers the canvas. The texture and the canvas both have their first row at the bottom.
const VERTEX_SHADER = `#version 300 es
  uniform vec2 shown;
  out vec2 place;
  void main() {
    vec2 corner = vec2(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0);
    place = 0.5 + 0.5 * corner * shown;
    gl_Position = vec4(corner, 0.0, 1.0);
  }`;
const FRAGMENT_SHADER = `#version 300 es
  precision highp float;
  uniform sampler2D picture;
  in vec2 place;
  out vec4 color;
  void main() { color = vec4(texture(picture, place).rgb, 1.0); }`;

// Returns the size to send for a camera texture, and the share of its width and height that is `shown`.
// The edges are cut evenly to reach whole blocks, because stretching would make pixels that are not square.
export function layoutFor(camera) {
  const scale = Math.min(1, MAX_SIDE / Math.max(camera.width, camera.height));
  const scaled = [camera.width * scale, camera.height * scale];
  const [width, height] = scaled.map((side) => Math.floor(Math.round(side) / BLOCK) * BLOCK);
  return { width, height, shown: [width / scaled[0], height / scaled[1]] };
}

// Returns [fx, fy, cx, cy] from a view's projection matrix. Rows count from the top, and pixel centres are whole numbers.
export function intrinsicsFor(projection, { width, height, shown }) {
  const [halfWidth, halfHeight] = [width / shown[0] / 2, height / shown[1] / 2];
  const centre = [(width - 1) / 2 - halfWidth * projection[8], (height - 1) / 2 + halfHeight * projection[9]];
  return [halfWidth * projection[0], halfHeight * projection[5], ...centre];
}

// The WebGL context of one session. The session draws to its layer's framebuffer, so the canvas is free for the copy.
export class XrPicture {
  canvas = new OffscreenCanvas(BLOCK, BLOCK);
  #program;

  constructor() {
    const gl = (this.gl = this.canvas.getContext("webgl2", { xrCompatible: true, alpha: false, antialias: false, depth: false }));
    if (!gl) throw new Error("this browser has no WebGL 2");
    const program = (this.#program = gl.createProgram());
    for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error("WebGL does not work");
    // The camera's texture is read-only, so its filter is set in a sampler.
    const sampler = gl.createSampler();
    gl.samplerParameteri(sampler, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
    for (const side of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) gl.samplerParameteri(sampler, side, gl.CLAMP_TO_EDGE);
    gl.bindSampler(0, sampler);
  }

  // The canvas holds the picture only until the session's callback returns.
  copy(texture, { width, height, shown }) {
    const { gl, canvas } = this;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.viewport(0, 0, width, height);
    gl.useProgram(this.#program);
    gl.uniform2fv(gl.getUniformLocation(this.#program, "shown"), shown);
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  // Chrome warns of a session's frames in which nothing is drawn.
  clearLayer(layer) {
    this.gl.bindFramebuffer(this.gl.FRAMEBUFFER, layer.framebuffer);
    this.gl.clear(this.gl.COLOR_BUFFER_BIT);
  }

  close() {
    this.gl.getExtension("WEBGL_lose_context")?.loseContext(); // a page may have only a few contexts
  }
}
