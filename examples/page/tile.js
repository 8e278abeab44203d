// One segment of one sharp tile: its frames, decoded shortly before it plays.
import { BufferSource, EncodedPacketSink, Input, MP4 } from "mediabunny";

/** @typedef {{ config: VideoDecoderConfig, chunks: EncodedVideoChunk[] }} Job */

// Decoded frames are large, so a long buffer holds its segments encoded.
const DECODE_AHEAD_S = 0.8;
// Containers and browsers round a frame's time differently.
const SAME_FRAME_S = 0.002;

const worker = new Worker(new URL("decoder.js", import.meta.url), { type: "module" });

export class TileSegment {
  /** @type {VideoFrame[]} */ #frames = [];
  /** @type {Job | null} */ #job = null;
  #time = -Infinity;
  #closing = new AbortController();
  #start;

  /**
   * @param {(signal: AbortSignal) => Promise<ArrayBuffer[]>} load Fetches the initialisation
   *   segment, and this one.
   * @param {number} start The segment's media time.
   */
  constructor(load, start) {
    this.#start = start;
    load(this.#closing.signal)
      .then(demux)
      .then(
        (job) => {
          this.#job = job;
        },
        (error) => this.#fail(error),
      );
  }

  /** The frame of exactly this time, if it is ready. Earlier ones go. @param {number} time */
  frameAt(time) {
    this.#time = time;
    if (this.#job && this.#start - DECODE_AHEAD_S < time && time < this.#start + 1) {
      this.#decode(this.#job);
      this.#job = null;
    }
    this.#dropPast();
    return this.#frames[0]?.timestamp / 1e6 < time + SAME_FRAME_S ? this.#frames[0] : null;
  }

  /** Also ends the download: on a slow link, tiles that are over would crowd out the next. */
  close() {
    this.#closing.abort();
    this.frameAt(Infinity);
  }

  /** @param {Job} job */
  #decode(job) {
    const { port1: ours, port2: theirs } = new MessageChannel();
    ours.onmessage = ({ data }) => {
      if (data instanceof VideoFrame) {
        this.#frames.push(data);
        this.#dropPast();
        return;
      }
      ours.close();
      if (data) this.#fail(data);
    };
    worker.postMessage(job, [theirs]);
  }

  #dropPast() {
    const isPast = () => this.#frames[0]?.timestamp / 1e6 < this.#time - SAME_FRAME_S;
    while (isPast()) this.#frames.shift()?.close();
  }

  /** The base shows in this tile's place, and nothing waits for it. @param {unknown} error */
  #fail(error) {
    if (!this.#closing.signal.aborted) console.warn(`A tile stays blurred: ${error}`);
  }
}

/** @param {ArrayBuffer[]} files @returns {Promise<Job>} */
async function demux(files) {
  const source = new BufferSource(await new Blob(files).arrayBuffer());
  const track = await new Input({ source, formats: [MP4] }).getPrimaryVideoTrack();
  const config = await track?.getDecoderConfig();
  if (!track || !config) throw new Error("its segment holds no video");
  const chunks = [];
  for await (const packet of new EncodedPacketSink(track).packets()) {
    chunks.push(packet.toEncodedVideoChunk());
  }
  return { config, chunks };
}
