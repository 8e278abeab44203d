// The live page: an ordinary user of the client, with a painted scene for its video.
/** @import { Fault, Prediction, Reply } from "../foreview.js" */
import { Foreview } from "../foreview.js";
import { clearAudience, fetchAudience, showAudience } from "./audience.js";
import { SIMULATED_VIDEO, simulateLooks } from "./crowd.js";
import { byId, find } from "./dom.js";
import { drawMap } from "./maps.js";
import { balloonAt, Clip, quaternion } from "./scene.js";
import { View } from "./view.js";

const REAL_VIDEO = "foreview-demo";
const AHEAD_S = [0, 1, 2, 3, 4];
const LATENCIES = 15;
// Five replies are due each second. The client takes several seconds to give up on one.
const SILENCE_S = 1;
const NOT_ANSWERING = "the service is not answering";

const view = new View(byId("view"));
const clip = new Clip();
const simulate = find("#simulate", HTMLInputElement);
const figures = AHEAD_S.map(() => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 160 });
  const caption = document.createElement("figcaption");
  byId("maps").appendChild(document.createElement("figure")).append(canvas, caption);
  return { canvas, caption };
});

let token = "";
/** @type {number[]} */
let latencies = [];
let playedS = 0;
// When, in `playedS`, a silence becomes a fault. Never, while the page shows one already.
let replyDueS = 2 * SILENCE_S;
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

/** @param {string} newToken Empty for none. */
function useToken(newToken) {
  token = newToken;
  foreview.close();
  foreview = connect();
}

/** A token covers one viewer, so the simulated ones have none. @param {boolean} needed */
function setTokensNeeded(needed) {
  if (simulate.disabled !== needed) simulate.checked = !needed;
  simulate.disabled = needed;
}

/** A service that was away may have come back without a secret. */
async function dropNeedlessToken() {
  if (await fetchAudience(REAL_VIDEO, 0, "")) useToken("");
}

/** @param {Reply} reply */
function showReply({ model, used, windows }) {
  // A service that wakes up first answers posts that are long out of date.
  if (!foreview.reply) return;
  if (!token) setTokensNeeded(false);
  else if (!byId("fault").hidden) dropNeedlessToken();
  replyDueS = playedS + SILENCE_S;
  byId("fault").hidden = byId("unlock").hidden = true;
  byId("refusal").textContent = "";

  latencies = [...latencies, foreview.latencyMs].slice(-LATENCIES);
  const median = latencies.toSorted((a, b) => a - b)[latencies.length >> 1];
  byId("latency").textContent = `${median.toFixed(1)} ms`;
  byId("transport").textContent = { websocket: "WebSocket", http: "HTTP" }[foreview.transport];
  byId("used").textContent = used.join(" + ");
  byId("model").textContent = model;
  showWindows(windows);
}

/** @param {Prediction[]} windows */
function showWindows(windows) {
  figures.forEach(({ canvas, caption }, s) => {
    const { tiles, yaw } = windows[s] ?? {};
    drawMap(canvas, { tiles, view, balloon: balloonAt(clip.currentTime + s + 0.5) });
    caption.textContent = `${s}–${s + 1} s${tiles ? ` · yaw ${Math.round(yaw)}°` : ""}`;
  });
}

/** The client's own messages quote JavaScript's, so they are not shown. @param {Fault} fault */
function showFault({ cause, message }) {
  if (cause === "no_token") askForToken("that is not a whole token");
  else if (cause === "unauthorized" || (cause === "forbidden" && token)) askForToken(message);
  else showOutage(cause === "unreachable" ? NOT_ANSWERING : message);
}

/** @param {string} reason */
function askForToken(reason) {
  clearPredictions();
  setTokensNeeded(true);
  byId("fault").hidden = true;
  byId("unlock").hidden = false;
  if (!token) return;
  byId("refusal").textContent = `Refused: ${reason}. Make a new one with the command.`;
  // Posting on without one is how the page learns that the service no longer needs any.
  useToken("");
}

/** @param {string} reason */
function showOutage(reason) {
  clearPredictions();
  byId("fault").hidden = false;
  byId("fault").textContent = `No prediction: ${reason}. Trying again.`;
}

function clearPredictions() {
  replyDueS = Infinity;
  for (const id of ["latency", "transport", "used", "model"]) byId(id).textContent = "–";
  showWindows([]);
  clearAudience(clip.currentTime);
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  byId("refusal").textContent = "";
  useToken(find("#token", HTMLInputElement).value.trim());
};

let lastMs = performance.now();

function frame() {
  // Frames stop in a hidden tab, and the clip waits with them.
  const stepS = Math.min((performance.now() - lastMs) / 1000, 0.5);
  lastMs = performance.now();
  const newSecond = Math.ceil(playedS + stepS) > Math.ceil(playedS);
  playedS += stepS;
  clip.advance(stepS);
  if (playedS > replyDueS) showOutage(NOT_ANSWERING);

  const video = simulate.checked ? SIMULATED_VIDEO : REAL_VIDEO;
  foreview.request = { video, fov: view.fov };
  foreview.pose(quaternion(view));
  view.draw(balloonAt(clip.currentTime));
  if (newSecond && foreview.reply && replyDueS < Infinity) {
    if (simulate.checked) simulateLooks(playedS);
    showAudience(video, clip.currentTime, token);
  }
  requestAnimationFrame(frame);
}

showWindows([]);
clearAudience(0);
requestAnimationFrame(frame);
