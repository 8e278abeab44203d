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
  buffered?: TimeRanges;
}

export type Rectangle = [x: number, y: number, w: number, h: number, W: number, H: number];

export type Projection =
  "equirectangular" | "equirectangular-180" | "cubemap" | "cubemap-ffmpeg" | "equiangular";

export type Stereo = "mono" | "top-bottom" | "side-by-side";

export interface Tiles {
  srd: Rectangle[];
  /** Each tile's bitrates, rising, in bits a second. A first one of 0 skips the tile. */
  ladder: number[][];
  projection?: Projection;
  stereo?: Stereo;
}

/** Which of an MPD's tiles to read, and what the MPD does not say about them. */
export interface Choices {
  /** A period's `id`, or its place from 0. Default: the first that has tiles. */
  period?: string | number;
  /** SRD's `source_id`. Default: the first that has several tiles. */
  source?: number;
  /** SRD's `spatial_set_id`, where the frame is tiled more than once. */
  spatialSet?: number;
  /** The start of a `codecs` value. Default: the first that this browser can play. */
  codec?: string;
  projection?: Projection;
  stereo?: Stereo;
}

/** The fields of a post that are the player's to choose, under their names in the HTTP API. */
export interface Request {
  video?: string;
  kind?: "visible" | "share" | "center";
  grid?: [columns: number, rows: number];
  srd?: (Rectangle | string)[];
  cube?: boolean;
  projection?: Projection;
  stereo?: Stereo;
  tiles?: boolean;
  ladder?: number[] | number[][];
  target?: number;
  budget?: number;
  fov?: [horizontal: number, vertical: number];
  learn?: boolean;
  axes?: "webxr" | "unity" | "unreal";
  yaw_offset?: number;
}

export type Span = [start: number, end: number];

/** The spans of media time to predict, given the present one. */
export type Windows = (position: number) => Span[];

export interface Options {
  /** The service's address. Default: where this module came from. */
  url?: string;
  /** Default: a random id. A token's own session takes its place. */
  session?: string;
  /** Gets a token from your backend: at first, halfway through its life, and after a 401. */
  token?: () => string | Promise<string>;
  /** The segments' length. With it, the client asks once a segment, just before it is chosen. */
  segmentS?: number;
  /** The player chooses a segment when its start is this near. Default: 2 with `segmentS`, or 4. */
  bufferS?: number;
  /** With `segmentS`: where the next segment to choose starts. Default: where `buffered` ends. */
  next?: () => number;
  /** Without `segmentS`: what to ask five times a second. Default: `segments(1, 6)`. */
  windows?: Windows;
  /** A segment's bytes for each tile and quality, in the shape of the ladders, if you know them. */
  sizes?: (start: number, end: number) => number[][] | null | undefined;
  /** Caps the budget at this part of `throughput`. */
  throughputPart?: number;
  /** The playhead's time on a clock that all viewers share, or null if it has none, as in an ad. */
  clock?: () => number | null | undefined;
  /** How long a reply is used, counted from its post. Default: `segmentS` + 1, or 1.5. */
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
  /** Absent if the request has `tiles: false`. */
  tiles: number[];
  /** With a ladder: each tile's place on it, and what those qualities cost together. */
  quality?: number[];
  bitrate?: number;
  /** With a target: what the plan is expected to reach, which is less if the budget ran out. */
  expected?: number;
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

/** One viewer's session. It posts for as long as poses come. */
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
  /** Bits a second over the recent downloads; NaN if there are none. */
  readonly throughput: number;
  /** Call this every frame. What is no rotation, as when tracking is lost, is skipped. */
  pose(quaternion: Quaternion | null | undefined): void;
  /** Counts a download toward `throughput`, by `performance.now()` at its first and last byte. */
  downloaded(bytes: number, startMs: number, endMs: number): void;
  /** The prediction for a media time, or null if there is no fresh one. It never waits. */
  at(time: number): Prediction | null;
  close(): void;
}

/** The segment that is playing and those after it, `count` in all. */
export function segments(durationS: number, count: number): Windows;

/** An MPD's tiles, as fields of a post. Throws, naming the cause, if they cannot be planned. */
export function readTiles(mpd: string, choices?: Choices): Tiles;

/** The MPD's element for a place on a ladder of `readTiles`; null if that skips the tile. */
export function representation(tiles: Tiles, tile: number, quality: number): Element | null;

/**
 * Makes a dash.js 5 player play one tile, at the qualities that Foreview plans for it.
 * Call it before `player.initialize`. The request must hold `readTiles`'s fields.
 * Only the player of tile 0 fetches the sound, unless `sound` says otherwise.
 */
export function steer(
  player: object,
  foreview: Foreview,
  tile: number,
  options?: { sound?: boolean },
): void;
