// Foreview's client for browsers. The types and their documentation are in foreview.d.ts.
/** @import * as Api from "./foreview.d.ts" */

const POST_EVERY_S = 0.2;
const POSE_EVERY_S = 0.01;
const HISTORY_S = 1;
const TIMEOUT_S = 3;
const TOKEN_TIMEOUT_S = 10;
const SRD = "urn:mpeg:dash:srd:2014";

const now = () => performance.now() / 1000;

/** Growing waits, with jitter so that a restart does not bring every viewer back at once. */
class Backoff {
  #failures = 0;
  #until = 0;

  get waiting() {
    return now() < this.#until;
  }

  fail(longestS = 5, atLeastS = 0) {
    const waitS = Math.min(0.25 * 2 ** this.#failures++, longestS);
    this.#until = Math.max(this.#until, now() + atLeastS + (waitS * (1 + Math.random())) / 2);
  }

  succeed() {
    this.#failures = 0;
  }
}

/** @implements {Api.Foreview} */
export class Foreview {
  /** @type {(Api.Quaternion & {t: number})[]} */ #poses = []; // not yet answered
  /** @type {Api.Quaternion | null} */ #head = null;
  /** @type {Api.Reply | null} */ #reply = null;
  /** @type {WebSocket | null} */ #socket = null;
  #position = 0; // media time at the newest pose
  #token = "";
  #renewAt = 0;
  #fetching = false;
  #silentSince = Infinity; // since when the socket has owed a handshake or a reply
  #posting = new Backoff();
  #connecting = new Backoff();
  #renewing = new Backoff();
  #closing = new AbortController();
  #media;
  #options;
  #timer;

  /** @param {Api.Media} media @param {Api.Request} request @param {Api.Options} options */
  constructor(media, request = {}, options = {}) {
    this.request = request;
    this.session = options.session ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.latencyMs = NaN;
    this.#media = media;
    this.#options = options;
    this.#timer = setInterval(() => this.#post(), POST_EVERY_S * 1000);
    media.addEventListener("seeking", () => this.#seek(), { signal: this.#closing.signal });
  }

  /** @param {Api.Quaternion} quaternion */
  pose({ x, y, z, w }) {
    const t = now();
    this.#head = { x, y, z, w };
    this.#position = Math.max(this.#media.currentTime, 0);
    // The newest pose always stays; the one before gives way if it crowds its own neighbour.
    if (t - (this.#poses.at(-2)?.t ?? -Infinity) < POSE_EVERY_S) this.#poses.pop();
    this.#poses.push({ t, x, y, z, w });
    while (t - this.#poses[0].t > HISTORY_S) this.#poses.shift();
  }

  get reply() {
    const fresh = this.#reply && now() - this.#reply.seq < (this.#options.freshS ?? 1.5);
    return fresh ? this.#reply : null;
  }

  /** @param {number} time */
  at(time) {
    return this.reply?.windows.find(({ start, end }) => start <= time && time < end) ?? null;
  }

  get transport() {
    return this.#socket?.readyState === WebSocket.OPEN ? "websocket" : "http";
  }

  close() {
    clearInterval(this.#timer);
    this.#closing.abort();
    this.#socket?.close();
    this.#socket = this.#reply = null;
  }

  #seek() {
    if (this.#head) this.pose(this.#head);
    this.#post();
  }

  async #post() {
    this.#poses = this.#poses.filter(({ t }) => now() - t <= HISTORY_S);
    if (!this.#poses.length || this.#fetching || this.#posting.waiting) return;
    if (this.#options.token) {
      // Not awaited: the old token serves until the new one comes.
      if (now() >= this.#renewAt && !this.#renewing.waiting) this.#renew(this.#options.token);
      if (!this.#token) return;
    }
    try {
      this.#tendSocket();
      if (this.transport === "websocket") {
        this.#silentSince = Math.min(this.#silentSince, now());
        this.#socket?.send(this.#body());
      } else {
        this.#fetching = true;
        await this.#fetch();
      }
    } catch (error) {
      this.#fail({ cause: "unreachable", field: null, message: String(error) });
    } finally {
      this.#fetching = false;
    }
  }

  #body() {
    const { paused, seeking, playbackRate, readyState = 4 } = this.#media;
    const stalled = readyState < HTMLMediaElement.HAVE_FUTURE_DATA;
    return JSON.stringify({
      ...this.request,
      poses: this.#poses,
      position: this.#position,
      rate: paused || seeking || stalled ? 0 : Math.max(playbackRate, 0),
      windows: (this.#options.windows ?? segments(1, 6))(this.#position),
      seq: now(), // the echo gives a reply its age and its order
    });
  }

  /** @param {string} route */
  #url(route) {
    const base = this.#options.url?.replace(/\/?$/, "/") ?? import.meta.url;
    const path = `v1/sessions/${encodeURIComponent(this.session)}/${route}`;
    return new URL(path, new URL(base, location.href)).href;
  }

  /** @param {() => string | Promise<string>} getToken */
  async #renew(getToken) {
    this.#renewAt = now() + TOKEN_TIMEOUT_S;
    try {
      this.#use(await getToken());
      this.#renewing.succeed();
    } catch (error) {
      this.#renewAt = 0;
      this.#renewing.fail(30);
      this.#report({ cause: "no_token", field: null, message: `no usable token: ${error}` });
    }
  }

  /** @param {string} token */
  #use(token) {
    const claims = atob(token.split(".")[1]?.replaceAll("-", "+").replaceAll("_", "/") ?? "");
    const bytes = Uint8Array.from(claims, (character) => character.charCodeAt(0));
    const { sub, exp } = JSON.parse(new TextDecoder().decode(bytes));
    const leftS = exp - Date.now() / 1000;
    // If this device's clock says it has expired already, let the service be the judge.
    this.#renewAt = leftS > 0 ? now() + Math.max(leftS / 2, 1) : Infinity;
    this.#token = token;
    if (sub !== this.session) this.#dropSocket();
    this.session = sub;
    if (this.transport === "websocket") this.#socket?.send(JSON.stringify({ token }));
  }

  async #fetch() {
    const headers = new Headers({ "content-type": "application/json" });
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    const signal = AbortSignal.timeout(TIMEOUT_S * 1000);
    const post = { method: "POST", headers, body: this.#body(), signal };
    const response = await fetch(this.#url("predict"), post);
    // A proxy may answer in the service's place, with a page of its own.
    const answer = await response.json().catch(() => null);
    if (response.ok && answer?.windows) return this.#accept(answer);
    const other = { cause: "unreachable", field: null, message: `HTTP ${response.status}` };
    const after = response.headers.get("retry-after") ?? "0";
    const waitS = /^\d+$/.test(after) ? Number(after) : (Date.parse(after) - Date.now()) / 1000;
    this.#fail(answer?.error?.cause ? answer.error : other, waitS > 0 ? waitS : 0);
  }

  #tendSocket() {
    // A connection can die without a word, as when a phone changes network.
    if (now() - this.#silentSince > TIMEOUT_S) this.#dropSocket();
    if (this.#socket || this.#connecting.waiting) return;
    const socket = new WebSocket(this.#url("stream").replace(/^http/, "ws"));
    this.#socket = socket;
    this.#silentSince = now();
    socket.onopen = () => this.#token && socket.send(JSON.stringify({ token: this.#token }));
    socket.onclose = () => this.#dropSocket();
    socket.onmessage = ({ data }) => {
      const answer = JSON.parse(data);
      this.#silentSince = Infinity;
      // A socket has no Retry-After; a second is what the service asks for over HTTP.
      if (answer.error) this.#fail(answer.error, answer.error.cause === "overloaded" ? 1 : 0);
      if (!answer.windows) return;
      this.#connecting.succeed();
      this.#accept(answer);
    };
  }

  #dropSocket() {
    if (!this.#socket) return;
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.#socket = null;
    this.#silentSince = Infinity;
    this.#connecting.fail(30);
  }

  /** @param {Api.Reply} reply */
  #accept(reply) {
    if (this.#closing.signal.aborted || reply.seq < (this.#reply?.seq ?? 0)) return;
    this.#reply = reply;
    this.latencyMs = (now() - reply.seq) * 1000;
    this.#poses = this.#poses.filter(({ t }) => t >= reply.seq);
    this.#posting.succeed();
    // Apart, so that a fault in the player's callback is not taken for the network's.
    queueMicrotask(() => this.#options.onreply?.(reply));
  }

  /** @param {Api.Fault} fault */
  #fail(fault, waitS = 0) {
    if (fault.cause === "unauthorized") [this.#token, this.#renewAt] = ["", 0];
    this.#posting.fail(5, waitS);
    this.#report(fault);
  }

  /** @param {Api.Fault} fault */
  #report(fault) {
    if (this.#closing.signal.aborted) return;
    const { onerror = ({ message }) => console.warn(`Foreview: ${message}`) } = this.#options;
    queueMicrotask(() => onerror(fault));
  }
}

/** @type {typeof Api.segments} */
export function segments(durationS, count) {
  return (position) => {
    const first = Math.floor(position / durationS);
    return Array.from({ length: count }, (_, i) => [
      (first + i) * durationS,
      (first + i + 1) * durationS,
    ]);
  };
}

/** @param {string | null} value "source,x,y,w,h,W,H", of which W and H are optional */
const rectangle = (value) => (value ?? "").split(",").slice(1, 7).map(Number);

/** @type {typeof Api.readTiles} */
export function readTiles(mpd) {
  const period = new DOMParser().parseFromString(mpd, "application/xml").querySelector("Period");
  const tiles = [...(period?.querySelectorAll(`AdaptationSet > [schemeIdUri="${SRD}"]`) ?? [])]
    .map((property) => ({
      srd: rectangle(property.getAttribute("value")),
      qualities: [...(property.parentElement?.querySelectorAll("Representation") ?? [])],
    }))
    .filter(({ srd: [, , w, h] }) => w && h); // a base track has no area
  const frame = tiles.find(({ srd }) => srd.length === 6)?.srd.slice(4);
  if (!frame) throw new Error("the MPD has no tiles whose SRD states the frame's size");
  return {
    srd: tiles.map(({ srd }) => /** @type {Api.Rectangle} */ ([...srd, ...frame].slice(0, 6))),
    ladder: tiles.map(({ qualities }) => {
      const bitrates = qualities.map((quality) => Number(quality.getAttribute("bandwidth")));
      return [...new Set(bitrates)].sort((a, b) => a - b);
    }),
  };
}

/** @type {typeof Api.steer} */
export function steer(player, foreview, tile) {
  const { srd, ladder } = /** @type {Api.Tiles} */ (foreview.request);
  /** @param {{schemeIdUri: string, value: string}} property */
  const isTile = ({ schemeIdUri, value }) =>
    schemeIdUri === SRD && rectangle(value).every((number, i) => number === srd[tile][i]);
  player.setCustomInitialTrackSelectionFunction((/** @type {any[]} */ tracks) =>
    tracks[0]?.type === "video"
      ? tracks.filter((t) => [...t.supplementalProperties, ...t.essentialProperties].some(isTile))
      : tracks,
  );
  const known = player.getSettings().streaming.capabilities.supportedEssentialProperties;
  player.updateSettings({
    streaming: {
      capabilities: { supportedEssentialProperties: [...known, { schemeIdUri: SRD }] },
      // Players share what they remember, so each would start on the last one's tile.
      lastMediaSettingsCachingInfo: { enabled: false },
      // The rule plans the end of the buffer; a fast switch would spend that plan on its start.
      buffer: { fastSwitchEnabled: false },
    },
  });

  const rule = {
    getClassName: () => "ForeviewRule",
    /** With no representation, dash.js's own rules decide. @param {any} context */
    getSwitchRequest(context) {
      const quality = foreview.at(nextSegmentTime(player.getVideoElement()))?.quality?.[tile];
      if (quality === undefined || context.getMediaType() !== "video") {
        return { representation: null };
      }
      const allowed = context
        .getAbrController()
        .getPossibleVoRepresentationsFilteredBySettings(context.getMediaInfo());
      const fits = (/** @type {any} */ { bandwidth }) => bandwidth <= ladder[tile][quality];
      const representation = allowed.findLast(fits) ?? allowed[0];
      return { representation, priority: 1, reason: { rule: "Foreview" } }; // 1 overrules the rest
    },
  };
  player.addABRCustomRule("qualitySwitchRules", "ForeviewRule", () => ({ create: () => rule }));
}

/** A moment inside the first segment that the element lacks. @param {HTMLMediaElement} video */
function nextSegmentTime({ buffered, currentTime }) {
  const slackS = 0.1; // buffered ranges miss the segments' edges by a frame or two
  for (let i = 0; i < buffered.length; i++) {
    if (buffered.start(i) - slackS <= currentTime && currentTime <= buffered.end(i)) {
      return buffered.end(i) + slackS;
    }
  }
  return currentTime;
}
