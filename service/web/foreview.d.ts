/** The head's rotation: WebXR's `transform.orientation`, or a three.js quaternion. */
export interface Quaternion {
  x: number;
  y: number;
  z: number;
  w: number;
}

/** A video element, or anything that keeps time like one and fires `seeking`. */
export interface Media extends EventTarget {
  currentTime: number;
  playbackRate: number;
  paused: boolean;
  seeking?: boolean;
  readyState?: number;
}

export type Rectangle = [x: number, y: number, w: number, h: number, W: number, H: number];

export interface Tiles {
  srd: Rectangle[];
  /** Each tile's bitrates, rising, in bits a second. */
  ladder: number[][];
}

/** The fields of a post that are the player's to choose, under their names in the HTTP API. */
export interface Request {
  video?: string;
  kind?: "visible" | "share" | "center";
  grid?: [columns: number, rows: number];
  srd?: (Rectangle | string)[];
  cube?: boolean;
  ladder?: number[] | number[][];
  budget?: number;
  fov?: [horizontal: number, vertical: number];
  learn?: boolean;
  axes?: "webxr" | "unity" | "unreal";
  yaw_offset?: number;
}

/** The spans of media time to predict, given the present one. */
export type Windows = (position: number) => [start: number, end: number][];

export interface Options {
  /** The service's address. Default: where this module came from. */
  url?: string;
  /** Default: a random id. A token's own session takes its place. */
  session?: string;
  /** Gets a token from your backend: at first, halfway through its life, and after a 401. */
  token?: () => string | Promise<string>;
  /** Default: `segments(1, 6)`. */
  windows?: Windows;
  /** How long a reply is used, counted from its post. Default: 1.5. */
  freshS?: number;
  onreply?: (reply: Reply) => void;
  /** The client goes on trying. Default: a warning in the console. */
  onerror?: (fault: Fault) => void;
}

export interface Prediction {
  start: number;
  end: number;
  /** The likeliest direction, in degrees right of the frame's centre and above the horizon. */
  yaw: number;
  pitch: number;
  tiles: number[];
  /** With a ladder: each tile's place on it, and what those qualities cost together. */
  quality?: number[];
  bitrate?: number;
}

export interface Reply {
  model: string;
  kind: "visible" | "share" | "center";
  grid: [columns: number, rows: number] | null;
  used: ("motion" | "content" | "audience")[];
  history_s: number;
  degraded: boolean;
  windows: Prediction[];
  over_budget?: boolean;
  /** When the post was made, in seconds of `performance.now()`. */
  seq: number;
}

export interface Fault {
  /** The service's cause, `unreachable` if it did not answer, or `no_token` if `token` failed. */
  cause: string;
  field: string | null;
  message: string;
}

/** One viewer's session. It posts five times a second and on a seek, for as long as poses come. */
export class Foreview {
  constructor(media: Media, request?: Request, options?: Options);
  /** Sent with every post, so a change to `budget` or `fov` counts from the next. */
  request: Request;
  readonly session: string;
  /** The newest reply, or null if there is no fresh one. */
  readonly reply: Reply | null;
  /** The newest reply's round trip; NaN before the first. */
  readonly latencyMs: number;
  readonly transport: "websocket" | "http";
  /** Call this every frame. */
  pose(quaternion: Quaternion): void;
  /** The prediction for a media time, or null if there is no fresh one. It never waits. */
  at(time: number): Prediction | null;
  close(): void;
}

/** The segment that is playing and those after it, `count` in all. */
export function segments(durationS: number, count: number): Windows;

/** The tiles of an MPD's first period. Throws if it has none. */
export function readTiles(mpd: string): Tiles;

/**
 * Makes a dash.js 5 player play one tile, at the qualities that Foreview plans for it.
 * Call it before `player.initialize`. The request must hold `readTiles`'s fields and a `budget`.
 */
export function steer(player: any, foreview: Foreview, tile: number): void;
