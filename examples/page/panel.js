// The controls, and a map of the quality that each tile is showing.

const NAMES = ["low", "mid", "high"];
const byId = (id) => document.getElementById(id);

/** Returns the function that brings the panel up to date. */
export function createPanel(foreview, videos, players) {
  const { srd, ladder } = foreview.request;
  const [leader] = videos;

  srd.forEach(([x, y, w, h, W, H], tile) => {
    const cell = byId("map").appendChild(document.createElement("div"));
    const sides = [y / H, 1 - (x + w) / W, 1 - (y + h) / H, x / W];
    cell.style.inset = sides.map((part) => `${part * 100}%`).join(" ");
    players[tile].on("qualityChangeRendered", ({ newRepresentation }) => {
      cell.dataset.quality = ladder[tile].indexOf(newRepresentation.bandwidth);
      cell.textContent = NAMES[cell.dataset.quality];
    });
  });

  // A real player would take the budget from its measured throughput.
  const allHigh = ladder.reduce((sum, bitrates) => sum + bitrates.at(-1), 0);
  const setBudget = () => (foreview.request.budget = (allHigh * byId("budget").value) / 100);
  byId("budget").oninput = setBudget;
  setBudget();

  byId("play").onclick = () => {
    const action = leader.paused ? "play" : "pause";
    for (const player of players) player[action]();
  };
  byId("time").oninput = ({ target }) => {
    for (const player of players) player.seek(target.valueAsNumber);
  };

  return () => {
    const plan = foreview.at(leader.currentTime);
    byId("status").value = plan
      ? `Foreview plans ${Math.round((100 * plan.bitrate) / allHigh)}% of the bits`
      : "No prediction: dash.js decides";
    byId("play").textContent = leader.paused ? "Play" : "Pause";
    byId("time").max = leader.duration || 0;
    byId("time").value = leader.currentTime;
  };
}
