// Chooses each segment's sharp tiles by Foreview's plan, shortly before it plays, and fetches them.
import { Foreview, representation } from "foreview";
import { TileSegment } from "./tile.js";

/** @import { Tiles } from "foreview" */
/** @import { Config } from "./main.js" */

// How long a segment that is due waits for a plan, before it takes the tiles now in view.
const PATIENCE_MS = 400;
// The encoder writes the base first, and segments of one second.
const BASE = 0;

export class Schedule {
  /** By second, and then by tile. @type {Map<number, Map<number, TileSegment>>} */
  segments = new Map();
  /** Whether the last segment was chosen by a plan. */
  planned = false;
  /** @type {Map<string, number>} */ #bytes = new Map();
  /** @type {Set<number>} */ #everChosen = new Set();
  /** @type {Map<string, Promise<ArrayBuffer>>} */ #initialisations = new Map();
  #next = 0;
  #dueSince = NaN;
  #video;
  #tiles;
  #config;

  /** @param {HTMLVideoElement} video @param {Tiles} tiles @param {Config} config */
  constructor(video, tiles, config) {
    this.#video = video;
    this.#tiles = tiles;
    this.#config = config;
    // Before the client's own listener, so that its post is for the new place.
    video.addEventListener("seeking", () => this.#restart());
    this.foreview = new Foreview(
      video,
      { video: config.video, ...tiles, target: config.target, tiles: false },
      { url: config.foreview, segmentS: 1, bufferS: config.bufferS, next: () => this.#next },
    );
  }

  /** The video bytes of the seconds chosen so far: ours, and those of the whole sphere, sharp. */
  get bytes() {
    const sum = (/** @type {number[]} */ sizes) => sizes.reduce((a, b) => a + b, 0);
    const seconds = [...this.#everChosen];
    const base = seconds.map((second) => this.#config.baseBytes[second]);
    return {
      ours: sum([...base, ...this.#bytes.values()]),
      whole: sum(seconds.map((second) => this.#config.wholeBytes[second])),
    };
  }

  /** Call this every frame. @param {() => number[]} tilesInView */
  update(tilesInView) {
    const { currentTime, paused, seeking } = this.#video;
    if (seeking) return;
    const last = this.#config.wholeBytes.length - 1;
    const playing = Math.min(Math.floor(currentTime), last);
    // The frame on screen can be a little behind the clock, so a segment outlives its end.
    this.#drop((second) => second + 1.5 < currentTime);
    // A hidden page draws no frames, and so falls behind.
    this.#next = Math.max(this.#next, playing);

    while (this.#next <= Math.min(currentTime + this.#config.bufferS, last)) {
      const quality = this.foreview.at(this.#next + 0.5)?.quality;
      this.#dueSince ||= performance.now();
      if (!quality && performance.now() - this.#dueSince < PATIENCE_MS) break;
      this.planned = Boolean(quality);
      const chosen = quality?.flatMap((place, tile) => (place ? [tile] : [])) ?? tilesInView();
      this.#add(this.#next++, chosen);
      this.#dueSince = NaN;
    }
    // A viewer who has paused looks around at leisure, which no earlier plan foresaw.
    if (paused && this.#video.played.length) {
      for (const second of this.segments.keys()) {
        if (second >= playing) this.#add(second, tilesInView());
      }
    }
  }

  /** @param {number} second @param {number[]} tiles */
  #add(second, tiles) {
    const segment = this.segments.get(second) ?? new Map();
    this.segments.set(second, segment);
    this.#everChosen.add(second);
    for (const tile of tiles.filter((tile) => tile !== BASE && !segment.has(tile))) {
      const load = (/** @type {AbortSignal} */ signal) =>
        Promise.all([
          this.#initialisation(this.#url(tile, "initialization")),
          this.#fetch(this.#url(tile, "media", second + 1), signal),
        ]);
      segment.set(tile, new TileSegment(load, second));
    }
  }

  /** After a seek everything is chosen afresh, as the viewer may now look elsewhere. */
  #restart() {
    this.#drop(() => true);
    this.#next = Math.min(Math.floor(this.#video.currentTime), this.#config.wholeBytes.length - 1);
    this.#dueSince = NaN;
  }

  /** @param {(second: number) => boolean} isOver */
  #drop(isOver) {
    for (const [second, segment] of this.segments) {
      if (!isOver(second)) continue;
      for (const tile of segment.values()) tile.close();
      this.segments.delete(second);
    }
  }

  /** @param {number} tile @param {"initialization" | "media"} kind */
  #url(tile, kind, number = 0) {
    const sharp = representation(this.#tiles, tile, 1);
    const template = sharp?.querySelector("SegmentTemplate")?.getAttribute(kind) ?? "";
    const name = template
      .replace("$RepresentationID$", sharp?.id ?? "")
      .replace("$Number$", String(number));
    return new URL(name, new URL(this.#config.mpd, location.href)).href;
  }

  /** Fetched once, unless that fails. @param {string} url */
  #initialisation(url) {
    const file = this.#initialisations.get(url) ?? this.#fetch(url);
    this.#initialisations.set(url, file);
    file.catch(() => this.#initialisations.delete(url));
    return file;
  }

  /** @param {string} url @param {AbortSignal} [signal] */
  async #fetch(url, signal) {
    // The base comes first: without it nothing plays.
    const response = await fetch(url, { signal, priority: "low" });
    if (!response.ok) throw new Error(`HTTP ${response.status} for ${url}`);
    const file = await response.arrayBuffer();
    // By address, since a second viewing comes from the browser's cache.
    this.#bytes.set(url, file.byteLength);
    return file;
  }
}
