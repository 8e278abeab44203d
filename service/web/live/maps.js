// Heat maps of 16×9 tiles, drawn over the whole frame.
/** @import { Direction } from "./scene.js" */
/** @import { View } from "./view.js" */
import { find, penOf } from "./dom.js";
import { panorama } from "./scene.js";

const [COLUMNS, ROWS] = [16, 9];
const backdrop = await createImageBitmap(panorama, { resizeWidth: 480, resizeHeight: 240 });
const balloonImage = find("#view img", HTMLImageElement);

/**
 * `tiles` run from 0 to 1. With a `view`, its outline is drawn too.
 * @param {HTMLCanvasElement} canvas
 * @param {{tiles?: number[], balloon: Direction, view?: View, note?: string}} content
 */
export function drawMap(canvas, { tiles, balloon, view, note }) {
  const pen = penOf(canvas);
  const { width, height } = canvas;
  /** @param {Direction} direction */
  const place = ({ yaw, pitch }) => [width * (0.5 + yaw / 360), height * (0.5 - pitch / 180)];
  pen.drawImage(backdrop, 0, 0, width, height);
  pen.fillStyle = "#0b0d1ab8";
  pen.fillRect(0, 0, width, height);

  const [w, h] = [width / COLUMNS, height / ROWS];
  tiles?.forEach((heat, tile) => {
    pen.fillStyle = `hsl(${290 + 112 * heat} ${55 + 45 * heat}% ${42 + 23 * heat}% / ${0.9 * heat ** 0.6})`;
    pen.fillRect((tile % COLUMNS) * w + 0.5, Math.floor(tile / COLUMNS) * h + 0.5, w - 1, h - 1);
  });

  pen.fillStyle = "#fff";
  // Dots need no care where the outline crosses the seam or a pole.
  for (let step = -1; view && step < 1; step += 1 / 16) {
    for (const [across, up] of [
      [step, 1],
      [-step, -1],
      [1, -step],
      [-1, step],
    ]) {
      const [x, y] = place(view.direction(across, up));
      pen.fillRect(x - 1, y - 1, 2, 2);
    }
  }
  if (balloonImage.naturalWidth) {
    const [x, y] = place(balloon);
    pen.drawImage(balloonImage, x - 8, y - 10, 16, 21);
  }
  pen.font = "17px system-ui, sans-serif";
  pen.textAlign = "center";
  if (note) pen.fillText(note, width / 2, height * 0.8);
}
