// The equirectangular picture: the base's frame, and over it the tiles that have that very frame.
/** @import { Rectangle } from "foreview" */
/** @import { TileSegment } from "./tile.js" */

export class Picture {
  canvas = document.createElement("canvas");
  /** The media time of the frame that is drawn. */
  time = NaN;
  /** The tiles that are drawn on it. @type {Set<number>} */
  sharp = new Set();
  #presentedTime = NaN;
  #context;
  #video;
  #rectangles;

  /** @param {HTMLVideoElement} video @param {Rectangle[]} rectangles */
  constructor(video, rectangles) {
    this.#video = video;
    this.#rectangles = rectangles;
    [this.canvas.width, this.canvas.height] = rectangles[0].slice(4);
    this.#context = /** @type {CanvasRenderingContext2D} */ (
      this.canvas.getContext("2d", { alpha: false })
    );
    /** @type {VideoFrameRequestCallback} */
    const onFrame = (_, { mediaTime }) => {
      this.#presentedTime = mediaTime;
      video.requestVideoFrameCallback(onFrame);
    };
    video.requestVideoFrameCallback(onFrame);
    video.addEventListener("seeking", () => {
      this.#presentedTime = NaN;
    });
  }

  /** Says whether anything changed. @param {Map<number, Map<number, TileSegment>>} segments */
  update(segments) {
    const { currentTime, readyState, seeking } = this.#video;
    if (seeking || readyState < HTMLMediaElement.HAVE_CURRENT_DATA) return false;
    let changed = this.#drawBase();
    // Just after a seek back, the video may still show its old frame.
    if (!(this.time < currentTime + 0.1)) return changed;
    for (const segment of segments.values()) {
      for (const [tile, decoder] of segment) {
        // A tile that is late is left out: an older frame of it would tear the picture.
        const frame = decoder.frameAt(this.time);
        if (!frame || this.sharp.has(tile)) continue;
        const [x, y, w, h] = this.#rectangles[tile];
        this.#context.drawImage(frame, x, y, w, h);
        this.sharp.add(tile);
        changed = true;
      }
    }
    return changed;
  }

  #drawBase() {
    // Pixels and time are taken together, since the video moves on while this script runs.
    const frame = new VideoFrame(this.#video);
    // Firefox's frames carry the clock's whole seconds as microseconds, so there the callback's
    // time stands in. It can be a frame ahead.
    const stated = frame.timestamp / 1e6;
    const credible = stated > 0 && Math.abs(stated - this.#video.currentTime) < 0.5;
    const time = credible ? stated : this.#presentedTime;
    const isNew = !Object.is(time, this.time);
    if (isNew) {
      this.#context.drawImage(frame, 0, 0, this.canvas.width, this.canvas.height);
      this.time = time;
      this.sharp.clear();
    }
    frame.close();
    return isNew;
  }
}
