// Simulated viewers, so that one person can watch an audience map grow.
import { balloonAt, CLIP_S, quaternion } from "./scene.js";

/** Their own video id keeps made-up looks apart from real ones. */
export const SIMULATED_VIDEO = "foreview-demo-simulated";
// They run ahead of the real viewer. A look takes up to 3 s to count, and a map needs three viewers,
// so three lead by enough to give even the fifth second ahead an audience.
const LEADS_S = [4, 6, 8, 9, 10];

const page = crypto.getRandomValues(new Uint32Array(1))[0];
/** @param {number} degrees */
const scatter = (degrees) => degrees * (Math.random() - Math.random());

/** One look from each. Call it once a second. @param {number} playedS Since the page opened. */
export function simulateLooks(playedS) {
  LEADS_S.forEach((leadS, viewer) => {
    const t = playedS + leadS;
    const position = t % CLIP_S;
    const { yaw, pitch } = balloonAt(position);
    const head = quaternion({ yaw: yaw + scatter(40), pitch: pitch / 2 + scatter(20) });
    // A session counts once in each second of a video, so every lap brings new ones.
    const session = `simulated-${page}-${viewer}-${Math.floor(t / CLIP_S)}`;
    fetch(`v1/sessions/${session}/predict`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({
        video: SIMULATED_VIDEO,
        position,
        poses: [{ t, ...head }],
        windows: [],
      }),
    }).catch(() => {}); // the real viewer's client reports an outage
  });
}
