// The live page: an ordinary user of the client, with a painted scene for its video.
import { Foreview } from "../foreview.js";
import { showAudience } from "./audience.js";
import { SIMULATED_VIDEO, simulateLooks } from "./crowd.js";
import { drawMap } from "./maps.js";
import { balloonAt, Clip, quaternion } from "./scene.js";
import { View } from "./view.js";

const REAL_VIDEO = "foreview-demo";
const AHEAD_S = [0, 1, 2, 3, 4];
const LATENCIES = 15;

const byId = (id) => document.getElementById(id);
const view = new View(byId("view"));
const clip = new Clip();
const figures = AHEAD_S.map(() => {
  const figure = document.querySelector("template").content.firstElementChild.cloneNode(true);
  return byId("ahead").appendChild(figure);
});

let token = "";
let latencies = [];
let foreview = connect();

function connect() {
  return new Foreview(
    clip,
    {},
    {
      token: token ? () => token : undefined,
      windows: (position) => AHEAD_S.map((s) => [position + s, position + s + 1]),
      onreply: showReply,
      onerror: showFault,
    },
  );
}

function showReply({ model, used, windows }) {
  byId("fault").hidden = byId("unlock").hidden = true;
  latencies = [...latencies, foreview.latencyMs].slice(-LATENCIES);
  const median = latencies.toSorted((a, b) => a - b)[latencies.length >> 1];
  byId("latency").textContent = `${median.toFixed(1)} ms`;
  byId("transport").textContent = { websocket: "WebSocket", http: "HTTP" }[foreview.transport];
  byId("used").textContent = used.join(" + ");
  byId("model").textContent = byId("model").title = model;
  showWindows(windows);
}

function showWindows(windows) {
  figures.forEach(({ children: [canvas, caption] }, s) => {
    const { tiles, yaw } = windows[s] ?? {};
    drawMap(canvas, { tiles, view, balloon: balloonAt(clip.currentTime + s + 0.5) });
    caption.textContent = `${s} to ${s + 1} s${tiles ? ` · likeliest yaw ${Math.round(yaw)}°` : ""}`;
  });
}

function showFault({ cause, message }) {
  if (cause === "unauthorized") {
    byId("unlock").hidden = false;
    byId("simulate").checked = false;
    byId("simulate").disabled = true;
  }
  // Before any token is given, the form says it all.
  byId("fault").hidden = cause === "unauthorized" && !token;
  byId("fault").textContent = `No prediction (${message}). Trying again.`;
  for (const id of ["latency", "transport", "used"]) byId(id).textContent = "–";
  showWindows([]);
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  foreview.close();
  foreview = connect();
};

let playedS = 0;
let lastMs = performance.now();

function frame() {
  // Frames stop in a hidden tab, and the clip waits with them.
  const stepS = Math.min((performance.now() - lastMs) / 1000, 0.5);
  lastMs = performance.now();
  const newSecond = Math.ceil(playedS + stepS) > Math.ceil(playedS);
  playedS += stepS;
  clip.advance(stepS);

  const simulating = byId("simulate").checked;
  foreview.request = { video: simulating ? SIMULATED_VIDEO : REAL_VIDEO, fov: view.fov };
  foreview.pose(quaternion(view));
  view.draw(balloonAt(clip.currentTime));
  if (newSecond && foreview.reply) {
    if (simulating) simulateLooks(playedS);
    showAudience(foreview.request.video, clip.currentTime, token);
  }
  requestAnimationFrame(frame);
}

showWindows([]);
drawMap(byId("audience"), { balloon: balloonAt(0) });
requestAnimationFrame(frame);
