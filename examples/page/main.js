// One dash.js player for each tile, all steered by one Foreview session.
import { MediaPlayer } from "dashjs";
import { Foreview, readTiles, steer } from "foreview";
import { createPanel } from "./panel.js";
import { createSphere } from "./sphere.js";
import { keepInStep } from "./sync.js";

const MPD = "media/tiles.mpd";
// A short buffer means near predictions, which are the sharp ones.
const BUFFER_S = 2.5;

const config = await (await fetch("config.json")).json();
const tiles = readTiles(await (await fetch(MPD)).text());
export const videos = tiles.srd.map(() => document.createElement("video"));
export const foreview = new Foreview(
  videos[0],
  { video: config.video, ...tiles },
  { url: config.foreview },
);

const players = videos.map((video, tile) => {
  video.muted = video.playsInline = true;
  const player = MediaPlayer().create();
  const buffer = {
    bufferTimeDefault: BUFFER_S,
    bufferTimeAtTopQuality: BUFFER_S,
    bufferTimeAtTopQualityLongForm: BUFFER_S,
  };
  player.updateSettings({ streaming: { buffer } });
  steer(player, foreview, tile);
  player.initialize(video, MPD, true);
  return player;
});

export const sphere = createSphere(document.querySelector("canvas"), tiles.srd, videos);
const updatePanel = createPanel(foreview, videos, players);
sphere.renderer.setAnimationLoop(() => {
  foreview.request.fov = sphere.fov();
  foreview.pose(sphere.camera.quaternion);
  keepInStep(videos);
  updatePanel();
  sphere.render();
});
