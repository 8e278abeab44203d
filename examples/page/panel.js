// The controls, and a map of where the viewer looks and which tiles are sharp.
import { STEPS } from "./sphere.js";

/** @import { Rectangle } from "foreview" */
/** @import { Picture } from "./picture.js" */
/** @import { Schedule } from "./schedule.js" */
/** @import { Sphere } from "./sphere.js" */

const SHARP = "#ffb454";
const SCREEN_EDGE = STEPS.flatMap((at) =>
  [-1, 1].flatMap((side) => [
    [at, side],
    [side, at],
  ]),
);

const input = (/** @type {string} */ id) =>
  /** @type {HTMLInputElement} */ (document.getElementById(id));
const percent = (/** @type {number} */ part) => `${Math.round(100 * part)}%`;
const megabytes = (/** @type {number} */ bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
const clock = (/** @type {number} */ seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/** @param {string} id @param {string} text */
export function write(id, text) {
  // Only on a change: a click is lost if its button's text is replaced in the middle of it.
  if (input(id).textContent !== text) input(id).textContent = text;
}

/**
 * Returns the function that brings the controls up to date.
 * @param {HTMLVideoElement} video @param {Schedule} schedule
 */
export function createControls(video, schedule) {
  const { request } = schedule.foreview;
  input("play").onclick = () => (video.paused ? video.play().catch(console.warn) : video.pause());
  input("sound").onclick = () => {
    video.muted = !video.muted;
  };
  input("time").oninput = () => {
    video.currentTime = input("time").valueAsNumber;
  };
  input("target").value = String(request.target);
  input("target").oninput = () => {
    request.target = input("target").valueAsNumber;
  };

  return () => {
    const { ours, whole } = schedule.bytes;
    if (whole) {
      const verdict = ours > whole ? "Lost" : "Saved";
      const gap = Math.abs(whole - ours);
      write("saved", `${verdict} ${megabytes(gap)}, ${percent(gap / whole)}`);
      write("bytes", `${megabytes(ours)}, against ${megabytes(whole)} for all of it sharp`);
      write("status", schedule.planned ? "Tiles by Foreview's plan" : "No plan: the tiles in view");
    }
    write("play", video.paused ? "Play" : "Pause");
    write("sound", video.muted ? "Unmute" : "Mute");
    write("clock", clock(video.currentTime));
    write("aim", percent(request.target ?? 1));
    // Short of the very end, where `playBase` hides a seek from dash.js.
    input("time").max = String(video.duration - 0.01 || 0);
    input("time").value = String(video.currentTime);
  };
}

/**
 * @param {HTMLCanvasElement} map @param {Picture} picture @param {Rectangle[]} rectangles
 * @param {Sphere} sphere
 */
export function drawMap(map, picture, rectangles, sphere) {
  const { width, height } = map;
  const context = /** @type {CanvasRenderingContext2D} */ (map.getContext("2d"));
  context.drawImage(picture.canvas, 0, 0, width, height);

  context.fillStyle = "#0d1020b0";
  context.strokeStyle = SHARP;
  context.lineWidth = 2;
  rectangles.forEach(([x, y, w, h, W, H], tile) => {
    if (w === W && h === H) return;
    /** @type {[number, number, number, number]} */
    const box = [(x / W) * width, (y / H) * height, (w / W) * width, (h / H) * height];
    if (picture.sharp.has(tile)) context.strokeRect(...box);
    else context.fillRect(...box);
  });

  // Dots, as a line would have to be cut at the frame's seam and poles.
  context.fillStyle = "white";
  for (const [x, y] of [[0, 0], ...SCREEN_EDGE]) {
    const [across, down] = sphere.locate(x, y);
    context.beginPath();
    context.arc(across * width, down * height, x || y ? 2 : 6, 0, 2 * Math.PI);
    context.fill();
  }
}
