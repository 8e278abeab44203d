// Getting posts to the service: by WebSocket or else HTTP, with tokens, and with waits after faults.
/** @import { Fault, Options, Reply } from "../foreview.d.ts" */

const TIMEOUT_S = 3;
const TOKEN_TIMEOUT_S = 10;

/** The steady clock, in seconds. It is rounded to keep posts and their echoes short. */
export const now = () => Math.round(performance.now() * 10) / 10_000;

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

/** One session's way to the service. */
export class Connection {
  /** @type {WebSocket | null} */ #socket = null;
  #token = "";
  #renewAt = 0;
  #fetching = false;
  #silentSince = Infinity; // since when the socket has owed a handshake or a reply
  #posting = new Backoff();
  #connecting = new Backoff();
  #renewing = new Backoff();
  #owner;

  /**
   * @param {{url: string, session: string, token: Options["token"],
   *   onreply: (reply: Reply) => void, onfault: (fault: Fault) => void}} owner
   */
  constructor(owner) {
    this.session = owner.session;
    this.#owner = owner;
  }

  /** @returns {"websocket" | "http"} */
  get transport() {
    return this.#socket?.readyState === WebSocket.OPEN ? "websocket" : "http";
  }

  /** Renews the token if that is due, and says whether a post may go now. */
  prepare() {
    if (this.#fetching || this.#posting.waiting) return false;
    const getToken = this.#owner.token;
    // Not awaited: the old token serves until the new one comes.
    if (getToken && now() >= this.#renewAt && !this.#renewing.waiting) this.#renew(getToken);
    return !getToken || Boolean(this.#token);
  }

  /** Never rejects: the outcome goes to `onreply` or `onfault`. @param {object} post */
  async send(post) {
    try {
      this.#tendSocket();
      if (this.transport === "websocket") {
        this.#silentSince = Math.min(this.#silentSince, now());
        this.#socket?.send(JSON.stringify(post));
      } else {
        this.#fetching = true;
        await this.#fetch(JSON.stringify(post));
      }
    } catch (error) {
      this.#fail({ cause: "unreachable", field: null, message: String(error) });
    } finally {
      this.#fetching = false;
    }
  }

  close() {
    this.#dropSocket();
  }

  /** @param {string} route */
  #url(route) {
    const path = `v1/sessions/${encodeURIComponent(this.session)}/${route}`;
    return new URL(path, new URL(this.#owner.url, location.href)).href;
  }

  /** @param {() => string | Promise<string>} getToken */
  async #renew(getToken) {
    this.#renewAt = now() + TOKEN_TIMEOUT_S;
    try {
      this.#use((await getToken()).trim());
      this.#renewing.succeed();
    } catch (error) {
      this.#renewAt = 0;
      this.#renewing.fail(30);
      this.#owner.onfault({ cause: "no_token", field: null, message: `no usable token: ${error}` });
    }
  }

  /** @param {string} token */
  #use(token) {
    if (token.split(".").length !== 3) throw new Error("it is not a whole JWT");
    const claims = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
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

  /** @param {string} body */
  async #fetch(body) {
    const headers = new Headers({ "content-type": "application/json" });
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    const signal = AbortSignal.timeout(TIMEOUT_S * 1000);
    const response = await fetch(this.#url("predict"), { method: "POST", headers, body, signal });
    // A proxy may answer in the service's place, with a page of its own.
    const answer = await response.json().catch(() => null);
    if (response.ok && answer?.windows) return this.#accept(answer);
    const other = { cause: "unreachable", field: null, message: `HTTP ${response.status}` };
    const after = response.headers.get("retry-after") ?? "0";
    const waitS = /^\d+$/.test(after) ? Number(after) : (Date.parse(after) - Date.now()) / 1000;
    this.#fail(answer?.error?.cause ? answer.error : other, Math.max(waitS, 0) || 0);
  }

  #tendSocket() {
    // A connection can die without a word, as when a phone changes network.
    if (now() - this.#silentSince > TIMEOUT_S) this.#dropSocket();
    if (this.#socket || this.#connecting.waiting) return;
    const socket = new WebSocket(this.#url("stream").replace(/^http/, "ws"));
    this.#socket = socket;
    this.#silentSince = now();
    socket.onopen = () => {
      this.#silentSince = Infinity;
      if (this.#token) socket.send(JSON.stringify({ token: this.#token }));
    };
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
    this.#socket.onopen = this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.#socket = null;
    this.#silentSince = Infinity;
    this.#connecting.fail(30);
  }

  /** @param {Reply} reply */
  #accept(reply) {
    this.#posting.succeed();
    this.#owner.onreply(reply);
  }

  /** @param {Fault} fault */
  #fail(fault, waitS = 0) {
    if (fault.cause === "unauthorized") [this.#token, this.#renewAt] = ["", 0];
    this.#posting.fail(5, waitS);
    this.#owner.onfault(fault);
  }
}
