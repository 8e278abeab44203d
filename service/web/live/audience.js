// The audience card: where viewers looked in this second, and how many each second has had.
import { SIMULATED_VIDEO } from "./crowd.js";
import { byId, find } from "./dom.js";
import { drawMap } from "./maps.js";
import { balloonAt, CLIP_S } from "./scene.js";

const canvas = find("#audience", HTMLCanvasElement);
const bars = Array.from({ length: CLIP_S }, () => document.createElement("div"));
byId("seconds").append(...bars);

let shown = { video: "", counts: Array(CLIP_S).fill(0) };

/**
 * Null if the service refuses or is away, which the viewer's own client reports.
 * @param {string} video @param {number} position @param {string} token
 * @returns {Promise<{viewers: number, tiles: number[] | null} | null>}
 */
export function fetchAudience(video, position, token) {
  return fetch(`v1/audience?${new URLSearchParams({ video, position: String(position) })}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
  })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
}

/** @param {string} video @param {number} position @param {string} token */
export async function showAudience(video, position, token) {
  if (video !== shown.video) shown = { video, counts: Array(CLIP_S).fill(0) };
  const askedFor = shown;
  const answer = await fetchAudience(video, position, token);
  if (askedFor !== shown) return;
  if (!answer) return clearAudience(position);

  const { viewers, tiles } = answer;
  const kind = video === SIMULATED_VIDEO ? "viewers, simulated ones included" : "viewers";
  byId("viewers").textContent = `${viewers || "under 3"} ${kind}`;
  const peak = Math.max(...(tiles ?? []));
  drawMap(canvas, {
    tiles: tiles?.map((part) => part / peak),
    balloon: balloonAt(position),
    note: tiles ? "" : "A map appears once three viewers have been here.",
  });
  shown.counts[Math.floor(position)] = viewers;
  drawBars(position);
}

/** @param {number} position */
export function clearAudience(position) {
  shown = { video: "", counts: Array(CLIP_S).fill(0) };
  byId("viewers").textContent = "";
  drawMap(canvas, { balloon: balloonAt(position) });
  drawBars(position);
}

/** @param {number} position */
function drawBars(position) {
  const most = Math.max(...shown.counts, 10);
  bars.forEach((bar, second) => {
    bar.style.height = `${(100 * shown.counts[second]) / most}%`;
    bar.classList.toggle("now", second === Math.floor(position));
  });
}
