// The audience card: where viewers looked in this second, and how many each second has had.
import { SIMULATED_VIDEO } from "./crowd.js";
import { drawMap } from "./maps.js";
import { balloonAt, CLIP_S } from "./scene.js";

const canvas = document.getElementById("audience");
const caption = document.getElementById("viewers");
const bars = Array.from({ length: CLIP_S }, () => document.createElement("div"));
document.getElementById("seconds").append(...bars);

let shown = { video: "", counts: [] };

export async function showAudience(video, position, token) {
  if (video !== shown.video) shown = { video, counts: Array(CLIP_S).fill(0) };
  const answer = await fetch(`v1/audience?${new URLSearchParams({ video, position })}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
  })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (video !== shown.video) return;

  const { viewers = 0, tiles = null } = answer ?? {};
  const second = Math.floor(position);
  const kind = video === SIMULATED_VIDEO ? "viewers, simulated ones included" : "viewers";
  caption.textContent = answer ? `${viewers || "under 3"} ${kind}` : "";
  const peak = Math.max(...(tiles ?? []));
  drawMap(canvas, {
    tiles: tiles?.map((part) => part / peak),
    balloon: balloonAt(position),
    note: answer && !tiles && "A map appears once three viewers have been here.",
  });

  shown.counts[second] = viewers;
  const most = Math.max(...shown.counts, 10);
  bars.forEach((bar, i) => {
    bar.style.height = `${(100 * shown.counts[i]) / most}%`;
    bar.classList.toggle("now", i === second);
  });
}
