// The demo clip: a painted landscape, a balloon that circles it, and a clock in place of a video.
import { penOf } from "./dom.js";

/** @typedef {{yaw: number, pitch: number}} Direction In degrees. */

export const CLIP_S = 30;
export const RADIANS = Math.PI / 180;

/** @param {number} yaw */
export const wrap = (yaw) => yaw - 360 * Math.round(yaw / 360);

/** @param {number} timeS */
export function balloonAt(timeS) {
  const turn = (2 * Math.PI * timeS) / CLIP_S;
  return { yaw: wrap((360 * timeS) / CLIP_S - 20), pitch: 16 + 7 * Math.sin(2 * turn) };
}

/** In WebXR's axes, where a turn to the right is a negative one about Y. @param {Direction} head */
export function quaternion({ yaw, pitch }) {
  const [sy, cy] = [Math.sin((-yaw * RADIANS) / 2), Math.cos((yaw * RADIANS) / 2)];
  const [sp, cp] = [Math.sin((pitch * RADIANS) / 2), Math.cos((pitch * RADIANS) / 2)];
  return { x: cy * sp, y: sy * cp, z: -sy * sp, w: cy * cp };
}

/** As much of a video element as the client reads. It loops. */
export class Clip extends EventTarget {
  currentTime = 0;
  playbackRate = 1;
  paused = false;

  /** @param {number} seconds */
  advance(seconds) {
    const time = this.currentTime + seconds;
    this.currentTime = time % CLIP_S;
    if (time >= CLIP_S) this.dispatchEvent(new Event("seeking"));
  }
}

/** The equirectangular frame. */
export const panorama = Object.assign(document.createElement("canvas"), {
  width: 3072,
  height: 1536,
});

const pen = penOf(panorama);
// From here on, x is yaw and y is pitch.
pen.setTransform(
  panorama.width / 360,
  0,
  0,
  -panorama.height / 180,
  panorama.width / 2,
  panorama.height / 2,
);

/** @param {number} bottom @param {number} top @param {string[]} colours */
function gradient(bottom, top, ...colours) {
  const fill = pen.createLinearGradient(0, bottom, 0, top);
  for (const [i, colour] of colours.entries()) fill.addColorStop(i / (colours.length - 1), colour);
  return fill;
}

/** @param {number} yaw @param {number} pitch @param {number} radius @param {string} fill */
function disc(yaw, pitch, radius, fill) {
  pen.fillStyle = fill;
  pen.beginPath();
  pen.ellipse(yaw, pitch, radius / Math.cos(pitch * RADIANS), radius, 0, 0, 2 * Math.PI);
  pen.fill();
}

/** @param {number} pitch @param {number} height @param {string} colour */
function ridge(pitch, height, colour) {
  pen.fillStyle = gradient(-70, pitch, "#0e1230", colour);
  pen.beginPath();
  pen.moveTo(-180, -90);
  for (let yaw = -180; yaw <= 180; yaw += 0.5) {
    // Whole numbers of waves, so that the ends meet.
    const waves = [3, 7, 13, 29, 61].map((n) => Math.sin(n * (yaw * RADIANS + pitch)) / n ** 0.8);
    pen.lineTo(yaw, pitch + height * waves.reduce((a, b) => a + b));
  }
  pen.lineTo(180, -90);
  pen.fill();
}

pen.fillStyle = gradient(-4, 62, "#ffc887", "#e9798a", "#70509f", "#2b2f72", "#12163d");
pen.fillRect(-180, -90, 360, 180);
for (let star = 0; star < 500; star++) {
  disc(Math.random() * 356 - 178, 22 + Math.random() * 55, 0.05 + Math.random() * 0.1, "#fffc");
}
for (const radius of [12, 9, 6.5]) disc(35, 9, radius, "#fff3d622");
disc(35, 9, 4.5, "#fff3d6");
disc(-140, 30, 2.5, "#e8ecff");
ridge(2, 8, "#a8629a");
ridge(-4, 9, "#6f4788");
ridge(-12, 10, "#423270");
ridge(-24, 10, "#232250");
