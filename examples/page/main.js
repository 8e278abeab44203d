// dash.js plays the whole sphere, blurred, with the sound. Sharp tiles are drawn over it.
import { readTiles } from "foreview";
import { playBase } from "./base.js";
import { createControls, drawMap, write } from "./panel.js";
import { Picture } from "./picture.js";
import { Schedule } from "./schedule.js";
import { Sphere } from "./sphere.js";

/**
 * @typedef {object} Config What `python -m examples` serves as config.json.
 * @property {string} foreview The service's address.
 * @property {string} video The video's id there.
 * @property {string} mpd
 * @property {number} target The part of the screen to keep sharp.
 * @property {number} bufferS How long before a segment plays its tiles are chosen.
 * @property {number[]} baseBytes Of each second.
 * @property {number[]} wholeBytes Of each second, were the whole sphere sent sharp.
 */

addEventListener("error", ({ message }) => write("status", message));
if (!("VideoDecoder" in window)) throw new Error("This page needs a browser with WebCodecs.");

/** @type {Config} */
const config = await (await fetch("config.json")).json();
const tiles = readTiles(await (await fetch(config.mpd)).text());
const [screen, map] = document.querySelectorAll("canvas");

export const video = /** @type {HTMLVideoElement} */ (document.querySelector("video"));
export const schedule = new Schedule(video, tiles, config);
export const picture = new Picture(video, tiles.srd);
export const sphere = new Sphere(screen, picture.canvas);
const updateControls = createControls(video, schedule);

playBase(video, config.mpd);
sphere.renderer.setAnimationLoop(() => {
  schedule.foreview.request.fov = sphere.fov;
  schedule.foreview.pose(sphere.camera.quaternion);
  schedule.update(() => sphere.inView(tiles.srd));
  sphere.render(picture.update(schedule.segments));
  drawMap(map, picture, tiles.srd, sphere);
  updateControls();
});
