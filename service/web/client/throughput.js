// The link's speed, from the player's downloads.
import { now } from "./connection.js";

const AVERAGED_S = 4;
// An old figure is dropped, or a plan that skips every tile would never learn of a faster link.
const STALE_S = 15;
// Browsers' clocks are coarse, so a small download can seem to take no time.
const SHORTEST_S = 0.001;

/** Tiles download side by side, so their bytes count against the time that any was under way. */
export class Throughput {
  /** @type {{bytes: number, start: number, end: number}[]} */ #downloads = [];

  /** @param {number} bytes @param {number} start @param {number} end */
  add(bytes, start, end) {
    if (!(bytes > 0 && end >= start)) return;
    this.#downloads = [...this.#downloads, { bytes, start: Math.min(start, end - SHORTEST_S), end }]
      .filter((download) => end - download.end < AVERAGED_S)
      .sort((a, b) => a.start - b.start);
  }

  get bitsPerSecond() {
    let [bits, busyS, busyUntil] = [0, 0, -Infinity];
    for (const { bytes, start, end } of this.#downloads) {
      bits += 8 * bytes;
      busyS += Math.max(end - Math.max(start, busyUntil), 0);
      busyUntil = Math.max(busyUntil, end);
    }
    return now() - busyUntil < STALE_S ? bits / busyS : Number.NaN;
  }
}
