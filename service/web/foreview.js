// Foreview's client for browsers. The types and their documentation are in foreview.d.ts.
/** @import * as Api from "./foreview.d.ts" */
import { Connection, now } from "./client/connection.js";
import { Schedule } from "./client/schedule.js";
import { Throughput } from "./client/throughput.js";

export { steer } from "./client/dash.js";
export { readTiles, representation } from "./client/manifest.js";
export { segments } from "./client/schedule.js";

// The model reads 30 poses a second, so more would only cost bytes.
const POSE_EVERY_S = 0.025;
const HISTORY_S = 1;
// The service takes 512 poses a post.
const LONGEST_POST_S = 10;
// A reply that is later than this has been given up.
const LATEST_REPLY_S = 10;
// A shared clock that moves this far from the player's has passed an ad or a gap.
const CLOCK_JUMP_S = 0.5;

/** @param {number} value @param {number} decimals */
const rounded = (value, decimals) => Number(value.toFixed(decimals));

/** @implements {Api.Foreview} */
export class Foreview {
  /** @type {(Api.Quaternion & {t: number})[]} */ #poses = []; // not yet answered
  /** @type {Api.Quaternion | null} */ #head = null;
  /** @type {Api.Reply | null} */ #reply = null;
  /** @type {Map<number, Api.Span[]>} */ #unanswered = new Map(); // each post's windows, by `seq`
  #position = 0; // media time at the newest pose
  #clockOffset = Number.NaN;
  #jumpedAt = -Infinity; // when media time last broke off
  /** @type {number | null} */ #lostSince = null; // since when the tracker has given no rotation
  #throughput = new Throughput();
  #closing = new AbortController();
  #connection;
  #media;
  #options;
  #timer;

  /** @param {Api.Media} media @param {Api.Request} request @param {Api.Options} options */
  constructor(media, request = {}, options = {}) {
    this.request = request;
    this.latencyMs = Number.NaN;
    this.schedule = new Schedule(media, options);
    this.#media = media;
    this.#options = options;
    this.#connection = new Connection({
      url: options.url?.replace(/\/?$/, "/") ?? import.meta.url,
      session: options.session ?? crypto.getRandomValues(new Uint32Array(4)).join("-"),
      token: options.token,
      onreply: (reply) => this.#accept(reply),
      onfault: (fault) => {
        this.schedule.askAgain();
        this.#report(fault);
      },
    });
    this.#timer = setInterval(() => this.#post(), this.schedule.checkEveryS * 1000);
    media.addEventListener("seeking", () => this.#seek(), { signal: this.#closing.signal });
  }

  /** @param {Api.Quaternion | null | undefined} quaternion */
  pose(quaternion) {
    const { x, y, z, w } = quaternion ?? { x: 0, y: 0, z: 0, w: 0 };
    const [t, length] = [now(), Math.hypot(x, y, z, w)];
    if (!(Math.abs(length - 1) < 0.099)) return this.#skipPose(length);
    this.#lostSince = null;
    this.#head = { x: rounded(x, 4), y: rounded(y, 4), z: rounded(z, 4), w: rounded(w, 4) };
    this.#position = Math.max(this.#media.currentTime, 0);

    // The newest pose always stays; the one before gives way if it crowds its own neighbour.
    const [older, newer] = this.#poses.slice(-2);
    if (newer && newer.t - older.t < POSE_EVERY_S) this.#poses.pop();
    this.#poses.push({ t: rounded(t, 3), ...this.#head });
    const keptS = Math.min(HISTORY_S + this.schedule.segmentS, LONGEST_POST_S);
    while (t - this.#poses[0].t > keptS) this.#poses.shift();
  }

  get reply() {
    const freshS = this.#options.freshS ?? Math.max(this.schedule.segmentS + 1, 1.5);
    return this.#reply && now() - this.#reply.seq < freshS ? this.#reply : null;
  }

  /** @param {number} time */
  at(time) {
    return this.reply?.windows.find(({ start, end }) => start <= time && time < end) ?? null;
  }

  /** @param {number} bytes @param {number} startMs @param {number} endMs */
  downloaded(bytes, startMs, endMs) {
    this.#throughput.add(bytes, startMs / 1000, endMs / 1000);
  }

  get throughput() {
    return this.#throughput.bitsPerSecond;
  }

  get session() {
    return this.#connection.session;
  }

  get transport() {
    return this.#connection.transport;
  }

  close() {
    clearInterval(this.#timer);
    this.#closing.abort();
    this.#connection.close();
    this.#reply = null;
  }

  /** Trackers lose the head for a moment. Only a longer loss is news. @param {number} length */
  #skipPose(length) {
    this.#lostSince ??= now();
    if (now() - this.#lostSince < HISTORY_S) return;
    this.#lostSince = Infinity; // until a good pose comes, so that this is said once
    const message = `for a second, no pose has been a unit quaternion; the length is ${length}`;
    this.#report({ cause: "quaternion", field: null, message });
  }

  #seek() {
    this.#jumpedAt = now();
    this.schedule.askAgain();
    if (this.#head) this.pose(this.#head);
    this.#post();
  }

  #post() {
    if (now() - (this.#poses.at(-1)?.t ?? -Infinity) > HISTORY_S) return;
    if (!this.#connection.prepare()) return;
    const windows = this.schedule.take(this.#position, this.latencyMs / 1000);
    if (!windows) return;

    const seq = now(); // the echo gives a reply its age and its order
    for (const old of this.#unanswered.keys()) {
      if (seq - old > LATEST_REPLY_S) this.#unanswered.delete(old);
    }
    this.#unanswered.set(seq, windows);
    const { paused, seeking, playbackRate, readyState = 4 } = this.#media;
    const stalled = readyState < HTMLMediaElement.HAVE_FUTURE_DATA;
    this.#connection.send({
      ...this.request,
      ...this.#planFields(windows),
      ...this.#timeFields(windows),
      poses: this.#poses,
      rate: paused || seeking || stalled ? 0 : Math.max(playbackRate, 0),
      seq,
    });
  }

  /** A field that is undefined stays out of the post. @param {Api.Span[]} windows */
  #planFields(windows) {
    if (!windows.length) {
      return { srd: undefined, ladder: undefined, target: undefined, budget: undefined };
    }
    const { ladder, target, budget } = this.request;
    if (!ladder) return {};
    const { sizes, throughputPart } = this.#options;
    const fields = { budget, sizes: sizes && windows.map(([start, end]) => sizes(start, end)) };
    if (throughputPart && this.throughput) {
      fields.budget = Math.min(Math.round(throughputPart * this.throughput), budget ?? Infinity);
    } else if (throughputPart && typeof target !== "number") {
      fields.budget ??= 0; // with nothing to go by yet, start at the lowest qualities
    }
    return fields;
  }

  /** The position and the windows, on the clock that viewers share. @param {Api.Span[]} windows */
  #timeFields(windows) {
    const { clock } = this.#options;
    const offset = clock ? (clock() ?? Number.NaN) - this.#media.currentTime : 0;
    const known = Number.isFinite(offset);
    if (!known || Math.abs(offset - this.#clockOffset) > CLOCK_JUMP_S) this.#jumpedAt = now();
    this.#clockOffset = offset;

    const shared = (/** @type {number} */ time) => rounded(time + (known ? offset : 0), 3);
    return {
      position: Math.max(shared(this.#position), 0),
      windows: windows.map((span) => span.map(shared)),
      ...(!known && { video: undefined }),
      // The service dates each pose back from the position, which is wrong across a jump.
      ...(this.#poses[0].t <= rounded(this.#jumpedAt, 3) && { learn: false }),
    };
  }

  /** @param {Api.Reply} reply */
  #accept(reply) {
    const asked = this.#unanswered.get(reply.seq);
    if (!asked || this.#closing.signal.aborted || reply.seq < (this.#reply?.seq ?? 0)) return;
    // The player gets its windows back on its own clock.
    reply.windows.forEach((window, i) => {
      [window.start, window.end] = asked[i];
    });
    this.#reply = reply;
    this.latencyMs = (now() - reply.seq) * 1000;
    this.#poses = this.#poses.filter(({ t }) => t > reply.seq);
    // Apart, so that a fault in the player's callback is not taken for the network's.
    queueMicrotask(() => this.#options.onreply?.(reply));
  }

  /** @param {Api.Fault} fault */
  #report(fault) {
    if (this.#closing.signal.aborted) return;
    const { onerror = ({ message }) => console.warn(`Foreview: ${message}`) } = this.#options;
    queueMicrotask(() => onerror(fault));
  }
}
