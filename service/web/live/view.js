// The viewer's window on the scene, and the dragging that turns it.
/** @import { Direction } from "./scene.js" */
import { find } from "./dom.js";
import { panorama, RADIANS, wrap } from "./scene.js";

const ACROSS_DEG = 100;
const KEY_DEG = 4;
/** @type {Record<string, [right: number, up: number]>} */
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const CORNERS = `#version 300 es
out vec2 screen;
void main() {
  screen = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2. - 1.;
  gl_Position = vec4(screen, 0, 1);
}`;
const PIXELS = `#version 300 es
precision highp float;
uniform sampler2D frame;
uniform vec2 head, reach;
in vec2 screen;
out vec4 colour;
void main() {
  vec3 ray = normalize(vec3(screen * reach, 1));
  ray.yz *= mat2(cos(head.y), sin(head.y), -sin(head.y), cos(head.y));
  vec2 angles = vec2(head.x + atan(ray.x, ray.z), asin(clamp(ray.y, -1., 1.)));
  colour = texture(frame, .5 + angles / radians(vec2(360, -180)));
}`;

export class View {
  yaw = 0;
  pitch = 4;
  /** The tangents of half the field of view, across and up. */
  #reach = [Math.tan((ACROSS_DEG / 2) * RADIANS), 1];
  #balloon;
  #paint;
  #changed = true;

  /** @param {HTMLElement} element */
  constructor(element) {
    const canvas = find("#view canvas", HTMLCanvasElement);
    this.#balloon = find("#view img", HTMLImageElement);
    this.#paint = painter(canvas);
    if (!this.#paint) element.querySelector("p")?.append(". Without WebGL, only the maps show it.");

    new ResizeObserver(() => {
      [canvas.width, canvas.height] = [element.clientWidth, element.clientHeight];
      this.#reach[1] = (this.#reach[0] * canvas.height) / canvas.width;
      this.#changed = true;
    }).observe(element);
    // From positions, since browsers differ in the `movementX` that they give a finger.
    let [lastX, lastY] = [0, 0];
    element.onpointerdown = ({ pointerId, isPrimary, x, y }) => {
      element.setPointerCapture(pointerId);
      if (isPrimary) [lastX, lastY] = [x, y];
    };
    element.onpointermove = ({ buttons, isPrimary, x, y }) => {
      if (!isPrimary) return;
      const perPixel = (1.5 * ACROSS_DEG) / canvas.width;
      if (buttons) this.#turn((lastX - x) * perPixel, (y - lastY) * perPixel);
      [lastX, lastY] = [x, y];
    };
    element.onkeydown = (event) => {
      if (!(event.key in KEYS)) return;
      event.preventDefault();
      const [right, up] = KEYS[event.key];
      this.#turn(right * KEY_DEG, up * KEY_DEG);
    };
  }

  /** @returns {[number, number]} */
  get fov() {
    const [across, up] = this.#reach.map((reach) => Math.round((2 * Math.atan(reach)) / RADIANS));
    return [across, up];
  }

  /**
   * The direction of a point of the screen, whose sides are at -1 and 1.
   * @param {number} across @param {number} up
   */
  direction(across, up) {
    const x = across * this.#reach[0];
    const [y, z] = tilt(up * this.#reach[1], 1, this.pitch);
    const yaw = wrap(this.yaw + Math.atan2(x, z) / RADIANS);
    return { yaw, pitch: Math.atan2(y, Math.hypot(x, z)) / RADIANS };
  }

  /** @param {Direction} balloon */
  draw(balloon) {
    if (this.#changed) this.#paint?.([this.yaw * RADIANS, this.pitch * RADIANS], this.#reach);
    this.#changed = false;
    const aside = (balloon.yaw - this.yaw) * RADIANS;
    const [y, z] = tilt(Math.tan(balloon.pitch * RADIANS), Math.cos(aside), -this.pitch);
    this.#balloon.hidden = z < 0.1;
    this.#balloon.style.left = `${50 + (50 * Math.sin(aside)) / z / this.#reach[0]}%`;
    this.#balloon.style.top = `${50 - (50 * y) / z / this.#reach[1]}%`;
  }

  /** @param {number} right @param {number} up */
  #turn(right, up) {
    this.yaw = wrap(this.yaw + right);
    this.pitch = Math.max(-85, Math.min(85, this.pitch + up));
    this.#changed = true;
  }
}

/** @param {number} up @param {number} forward @param {number} pitch */
function tilt(up, forward, pitch) {
  const [sin, cos] = [Math.sin(pitch * RADIANS), Math.cos(pitch * RADIANS)];
  return [up * cos + forward * sin, forward * cos - up * sin];
}

/** @param {HTMLCanvasElement} canvas @returns {((head: number[], reach: number[]) => void) | null} */
function painter(canvas) {
  const gl = canvas.getContext("webgl2", { antialias: false });
  if (!gl) return null;
  const program = gl.createProgram();
  for (const { kind, source } of [
    { kind: gl.VERTEX_SHADER, source: CORNERS },
    { kind: gl.FRAGMENT_SHADER, source: PIXELS },
  ]) {
    const shader = gl.createShader(kind);
    if (!shader) return null;
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
  gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGB, gl.RGB, gl.UNSIGNED_BYTE, panorama);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
  return (head, reach) => {
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.uniform2fv(gl.getUniformLocation(program, "head"), head);
    gl.uniform2fv(gl.getUniformLocation(program, "reach"), reach);
    gl.drawArrays(gl.TRIANGLE_STRIP, 0, 4);
  };
}
