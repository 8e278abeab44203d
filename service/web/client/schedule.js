// When to post, and which windows to ask for.
/** @import { Media, Options, Span, Windows } from "../foreview.d.ts" */
import { now } from "./connection.js";

// Buffered ranges miss the segments' edges by a frame or two.
export const EDGE_SLACK_S = 0.1;
// The audience learns only from the last 8 s of a post.
const LONGEST_SILENCE_S = 6;
const MOST_WINDOWS = 32;

/** @param {number} durationS @param {number} count @returns {Windows} */
export function segments(durationS, count) {
  return (position) => {
    const first = Math.floor(position / durationS);
    return Array.from({ length: count }, (_, i) => [
      (first + i) * durationS,
      (first + i + 1) * durationS,
    ]);
  };
}

/** Where the buffered range at the playhead ends; null if there is none. @param {Media} media */
export function bufferedEnd({ buffered, currentTime }) {
  for (let i = 0; buffered && i < buffered.length; i++) {
    if (buffered.start(i) - EDGE_SLACK_S <= currentTime && currentTime <= buffered.end(i)) {
      return buffered.end(i);
    }
  }
  return null;
}

/** With a segment length, it asks just before each segment is chosen; without, at every check. */
export class Schedule {
  /** @type {Span[]} */ #asked = [];
  #askedAt = -Infinity;
  #media;
  #options;

  /** @param {Media} media @param {Options} options */
  constructor(media, options) {
    this.segmentS = options.segmentS ?? 0;
    this.bufferS = options.bufferS ?? (this.segmentS ? 2 : 4);
    if (![this.segmentS, this.bufferS].every((value) => typeof value === "number" && value >= 0)) {
      throw new RangeError("segmentS and bufferS are numbers of seconds, and cannot be negative");
    }
    this.checkEveryS = this.segmentS ? 0.05 : 0.2;
    /** Further elements whose segments are chosen by this schedule. @type {Set<Media>} */
    this.followers = new Set();
    this.#media = media;
    this.#options = options;
  }

  /** The last question has failed or no longer holds. */
  askAgain() {
    this.#askedAt = -Infinity;
  }

  /**
   * The windows of a post that is due now, or null if none is.
   * @param {number} position @param {number} roundTripS NaN before the first reply
   * @returns {Span[] | null}
   */
  take(position, roundTripS) {
    if (!this.segmentS) return (this.#options.windows ?? segments(1, 6))(position);
    const wanted = this.#comingSegments(position, roundTripS);
    const wasAsked = (/** @type {Span} */ [start, end]) =>
      this.#asked.some(([from, to]) => from <= (start + end) / 2 && (start + end) / 2 < to);
    // Even with nothing new to choose, as in a pause, poses go out and the answer stays fresh.
    const overdue = now() - this.#askedAt > Math.min(this.segmentS + 0.5, LONGEST_SILENCE_S);
    if (!overdue && wanted.every(wasAsked)) return null;
    this.#asked = wanted;
    this.#askedAt = now();
    return wanted;
  }

  /**
   * The segments that will be chosen before another reply could come.
   * @param {number} position @param {number} roundTripS
   */
  #comingSegments(position, roundTripS) {
    const elements = [this.#media, ...this.followers];
    const leadS = Math.min(0.1 + 2 * (roundTripS >= 0 ? roundTripS : 0.1), 1);
    const playhead = Math.max(...elements.map(({ currentTime }) => currentTime));
    const horizon = playhead + this.bufferS + leadS * Math.max(this.#media.playbackRate, 1);
    const next = this.#options.next?.() ?? Math.min(...elements.map((e) => this.#unbuffered(e)));

    const played = Math.max(Math.floor((position - next) / this.segmentS), 0);
    const count = Math.min(Math.ceil((horizon - next) / this.segmentS) - played, MOST_WINDOWS);
    return Array.from({ length: count }, (_, i) => {
      const start = next + (played + i) * this.segmentS;
      return /** @type {Span} */ ([start, start + this.segmentS]);
    });
  }

  /** Where the first segment that an element lacks starts. @param {Media} media */
  #unbuffered(media) {
    const end = bufferedEnd(media);
    if (end === null) return Math.floor(media.currentTime / this.segmentS) * this.segmentS;
    // After an ad, or in a live stream, segments need not start at multiples of their length.
    const multiple = Math.round(end / this.segmentS) * this.segmentS;
    return Math.abs(end - multiple) < EDGE_SLACK_S ? multiple : end;
  }
}
