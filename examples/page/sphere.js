// The picture on the inside of a sphere, and a camera at its centre that follows the pointer.
import * as THREE from "three";

/** @import { Rectangle } from "foreview" */

const { PI, atan, tan } = Math;
const { clamp, degToRad, radToDeg } = THREE.MathUtils;
// The wider side of the window spans this many degrees.
const FOV = 100;
/** Places across the screen, from one edge to the other. */
export const STEPS = Array.from({ length: 21 }, (_, step) => step / 10 - 1);

export class Sphere {
  camera = new THREE.PerspectiveCamera();
  #scene = new THREE.Scene();
  #texture;

  /** @param {HTMLCanvasElement} screen @param {HTMLCanvasElement} picture Equirectangular. */
  constructor(screen, picture) {
    this.renderer = new THREE.WebGLRenderer({ canvas: screen });
    // Nothing is lit, so the video's colours pass through as they are.
    this.renderer.outputColorSpace = THREE.LinearSRGBColorSpace;
    this.#texture = new THREE.CanvasTexture(picture);
    this.#texture.generateMipmaps = false;
    this.#texture.minFilter = THREE.LinearFilter;
    this.#texture.wrapS = THREE.RepeatWrapping;
    // The quarter turn puts the frame's centre straight ahead, so that yaw_offset is 0.
    const geometry = new THREE.SphereGeometry(10, 96, 48, PI / 2).scale(-1, 1, 1);
    this.#scene.add(new THREE.Mesh(geometry, new THREE.MeshBasicMaterial({ map: this.#texture })));

    this.camera.rotation.order = "YXZ";
    this.#resize();
    addEventListener("resize", () => this.#resize());
    screen.onpointerdown = ({ pointerId }) => screen.setPointerCapture(pointerId);
    screen.onpointermove = (event) => this.#drag(event);
  }

  /** Degrees across and down; three.js states only the second. @returns {[number, number]} */
  get fov() {
    return [widened(this.camera.fov, this.camera.aspect), this.camera.fov];
  }

  /**
   * Where a point of the screen lies in the picture, as parts of its width and height.
   * @param {number} x From -1 at the left to 1. @param {number} y From -1 at the bottom to 1.
   */
  locate(x, y) {
    this.camera.updateMatrixWorld();
    const ray = new THREE.Vector3(x, y, 1).unproject(this.camera).normalize();
    return [0.5 + Math.atan2(ray.x, -ray.z) / (2 * PI), Math.acos(ray.y) / PI];
  }

  /** Which of these rectangles are on screen. @param {Rectangle[]} rectangles */
  inView(rectangles) {
    const points = STEPS.flatMap((x) => STEPS.map((y) => this.locate(x, y)));
    return rectangles.flatMap(([x, y, w, h, W, H], index) => {
      const seen = points.some(([u, v]) => within(u * W - x, w) && within(v * H - y, h));
      return seen ? [index] : [];
    });
  }

  /** @param {boolean} newPicture */
  render(newPicture) {
    this.#texture.needsUpdate = newPicture;
    this.renderer.render(this.#scene, this.camera);
  }

  #resize() {
    this.renderer.setPixelRatio(devicePixelRatio);
    this.renderer.setSize(innerWidth, innerHeight);
    this.camera.aspect = innerWidth / innerHeight;
    this.camera.fov = widened(FOV, Math.min(1 / this.camera.aspect, 1));
    this.camera.updateProjectionMatrix();
  }

  /** @param {PointerEvent} event */
  #drag({ buttons, movementX, movementY }) {
    if (!buttons) return;
    const { rotation, fov } = this.camera;
    const perPixel = degToRad(fov) / innerHeight;
    rotation.y += movementX * perPixel;
    rotation.x = clamp(rotation.x + movementY * perPixel, -PI / 2, PI / 2);
  }
}

/** The angle of a screen that is `times` as wide. @param {number} degrees @param {number} times */
const widened = (degrees, times) => radToDeg(2 * atan(tan(degToRad(degrees / 2)) * times));

/** @param {number} offset @param {number} length */
const within = (offset, length) => offset >= 0 && offset < length;
