// Reading an MPD's tiles: which period, source and codec, where each tile lies, and its ladder.
/** @import { Choices, Rectangle, Tiles } from "../foreview.d.ts" */
import {
  checkDescriptors,
  checkOtherTilings,
  childrenNamed,
  descriptorsOf,
  readFrame,
  SRD,
  schemeOf,
} from "./descriptors.js";

// Streams for scrubbing and previews, which may repeat a tile's SRD.
const NOT_FOR_PLAYING = /^http:\/\/dashif\.org\/(guidelines\/)?(trickmode|thumbnail_tile)$/;
export const SWITCHING = "urn:mpeg:dash:adaptation-set-switching:2016";
// Guard bands overlap a little. A tile that others cover this much is part of a second tiling.
const MOST_COVERED = 0.9;

/** @typedef {NonNullable<ReturnType<typeof readStream>>} Stream One representation with SRD. */

/** Each rectangle's streams. Kept aside, since all that `readTiles` returns goes into posts. */
const streamsOf = /** @type {WeakMap<object, Stream[]>} */ (new WeakMap());

/** @param {string} mpd @param {Choices} choices @returns {Tiles} */
export function readTiles(mpd, choices = {}) {
  const root = new DOMParser().parseFromString(mpd.trimStart(), "application/xml").documentElement;
  if (root.localName !== "MPD" || root.querySelector("parsererror")) {
    throw new Error("this text has no tiles: it is not a well-formed MPD");
  }
  const periods = childrenNamed(root, "Period").filter((period, place) =>
    [undefined, place, period.getAttribute("id")].includes(choices.period),
  );
  const found = periods.flatMap((period) => readPeriod(period, choices) ?? []);
  if (!found.length) {
    checkOtherTilings(root);
    const chosen = Object.keys(choices).length ? ` for ${JSON.stringify(choices)}` : "";
    throw new Error(`the MPD has no tiles with SRD${chosen}`);
  }
  // An ad may carry SRD too, as one picture.
  const tiled = found.some(({ srd }) => srd.length > 1)
    ? found.filter(({ srd }) => srd.length > 1)
    : found;
  const layouts = tiled.map((tiles) => JSON.stringify({ ...tiles, ladder: null }));
  if (new Set(layouts).size > 1) {
    throw new Error("the MPD's periods are tiled differently. Pass the period to read");
  }
  return tiled[0];
}

/** @param {Tiles} tiles @param {number} tile @param {number} quality */
export function representation({ srd, ladder }, tile, quality) {
  const streams = streamsOf.get(srd[tile]);
  if (!streams) throw new Error(`tile ${tile} is not one that readTiles gave`);
  return streams.find(({ bandwidth }) => bandwidth === ladder[tile][quality])?.element ?? null;
}

/**
 * Whether a track, by its SRD value and its MIME type, is this tile.
 * @param {Rectangle} rectangle @param {string} value @param {string} type
 */
export function isTile(rectangle, value, type) {
  const [source, ...numbers] = value.split(",").slice(0, 7).map(Number);
  const [read] = streamsOf.get(rectangle) ?? [];
  const same = !read || (read.source === source && type.includes(read.codec));
  return same && numbers.every((number, i) => number === rectangle[i]);
}

/**
 * Whether a player that starts in a tile's first adaptation set can reach all of these bitrates.
 * @param {Rectangle} rectangle @param {number[]} bitrates
 */
export function isOneTrack(rectangle, bitrates) {
  const streams = streamsOf.get(rectangle) ?? [];
  const reached = streams.filter(
    ({ element, descriptors }) =>
      element.parentElement === streams[0].element.parentElement ||
      descriptors.some((descriptor) => schemeOf(descriptor) === SWITCHING),
  );
  return streams.every(
    ({ bandwidth }) =>
      !bitrates.includes(bandwidth) || reached.some((other) => other.bandwidth === bandwidth),
  );
}

/** @param {Element} period @param {Choices} choices @returns {Tiles | null} */
function readPeriod(period, choices) {
  const all = childrenNamed(period, "AdaptationSet")
    .flatMap((set) => childrenNamed(set, "Representation"))
    .flatMap((element) => readStream(element) ?? []);
  const source = chooseSource(all, choices);
  const pictures = source.filter(({ area: [, , w, h] }) => w && h); // GPAC's base track has none
  if (!pictures.length) return null;

  const placed = pictures.map((stream) => ({ ...stream, ...place(stream, source) }));
  const inSet = (/** @type {Stream} */ { spatialSet }) =>
    [undefined, spatialSet].includes(choices.spatialSet);
  if (!placed.some(inSet)) return null;
  const chosen = placed.filter((stream) => inSet(stream) || isWhole(stream.rectangle));
  const tiles = groupBy(chosen, ({ rectangle }) => sides(rectangle).join()).map((streams) =>
    chooseCodec(streams, choices),
  );
  checkDescriptors(tiles.flat().flatMap(({ descriptors }) => descriptors));
  const srd = tiles.map(([{ rectangle }]) => rectangle);
  checkOverlaps(srd.filter((rectangle) => !isWhole(rectangle)));

  const hasBase = srd.length > 1 && srd.some(isWhole);
  const ladder = tiles.map((streams, tile) => {
    streamsOf.set(srd[tile], streams);
    const bitrates = [...new Set(streams.map(({ bandwidth }) => bandwidth))].sort((a, b) => a - b);
    if (!bitrates.every((bitrate) => bitrate >= 1)) {
      throw new Error(`a Representation of the tile at ${srd[tile]} has no bandwidth`);
    }
    if (!hasBase) return bitrates;
    // The base layer is there for what the tiles miss, so it stays low and they may be skipped.
    return isWhole(srd[tile]) ? [bitrates[0]] : [0, ...bitrates];
  });
  return { srd, ladder, ...readFrame(tiles.flat(), choices) };
}

/** Null unless it is video with SRD. @param {Element} element a Representation */
function readStream(element) {
  const inherited = (/** @type {string} */ name) =>
    element.getAttribute(name) ?? element.parentElement?.getAttribute(name) ?? "";
  const descriptors = descriptorsOf(element);
  const srd = descriptors.find((descriptor) => schemeOf(descriptor) === SRD);
  const isVideo = !/^(audio|image|text|application)/.test(
    inherited("contentType") || inherited("mimeType"),
  );
  if (!srd || !isVideo || descriptors.some((d) => NOT_FOR_PLAYING.test(schemeOf(d)))) return null;

  const value = srd.getAttribute("value") ?? "";
  if (!/^\s*\d+\s*(,\s*\d+\s*){4}((,\s*\d+\s*){2,3})?$/.test(value)) {
    throw new Error(`the MPD's SRD value "${value}" is not source,x,y,w,h[,W,H[,set]]`);
  }
  const [source, x, y, w, h, width, height, spatialSet] = value.split(",").map(Number);
  // OMAF wraps a codec's name in that of its own scheme.
  const codecs = inherited("codecs").replace(/^resv\.[^.]*\.?/, "");
  const [wide = 1, high = 1] = inherited("sar").split(":").filter(Boolean).map(Number);
  return {
    element,
    descriptors,
    source,
    spatialSet,
    area: [x, y, w, h],
    frame: width && height ? [width, height] : null,
    pixels: [Number(inherited("width")), Number(inherited("height"))],
    pixelAspect: wide / high,
    bandwidth: Number(element.getAttribute("bandwidth")),
    codecs,
    codec: codecs.split(".")[0],
    type: `${inherited("mimeType") || "video/mp4"}; codecs="${codecs}"`,
  };
}

/** Each source, such as a second camera, has a frame of its own. */
function chooseSource(/** @type {Stream[]} */ streams, /** @type {Choices} */ choices) {
  const sources = groupBy(streams, ({ source }) => source).filter(([{ source }]) =>
    [undefined, source].includes(choices.source),
  );
  const isTiled = (/** @type {Stream[]} */ all) => groupBy(all, ({ area }) => `${area}`).length > 1;
  return sources.find(isTiled) ?? sources[0] ?? [];
}

/** A tile may leave the frame's size to another of its source. */
function place(/** @type {Stream} */ stream, /** @type {Stream[]} */ source) {
  const stated = source.flatMap(({ frame }) => (frame ? [frame] : []));
  // Older GPAC states it nowhere, but counts in pixels, and its base track is the whole picture.
  const ofBase = source.filter(({ area, pixels }) => !area[2] && pixels[0]).map((s) => s.pixels);
  const frames = stream.frame ? [stream.frame] : stated.length ? stated : ofBase;
  if (groupBy(frames, String).length !== 1) {
    throw new Error(`the MPD's SRD gives no one frame size for the tile at ${stream.area}`);
  }
  const [[x, y, w, h], [width, height]] = [stream.area, frames[0]];
  if (x + w > width || y + h > height) {
    throw new Error(`the MPD's tile at ${stream.area} reaches outside its frame of ${frames[0]}`);
  }
  const [across, down] = stream.pixels;
  return {
    rectangle: /** @type {Rectangle} */ ([x, y, w, h, width, height]),
    aspect: (stream.pixelAspect * ((across * width) / w)) / ((down * height) / h),
  };
}

/**
 * The streams of one tile in one codec: the one asked for, or the first that can be played.
 * @template {Stream} T @param {T[]} streams @param {Choices} choices
 */
function chooseCodec(streams, { codec }) {
  const families = groupBy(streams, (stream) => stream.codec);
  if (codec === undefined) {
    const plays = (/** @type {T[]} */ [{ type }]) => globalThis.MediaSource?.isTypeSupported(type);
    return families.find(plays) ?? families[0];
  }
  const asked = streams.filter(({ codecs }) => codecs.startsWith(codec));
  if (asked.length) return asked;
  const { area, frame } = streams[0];
  // A base layer often comes in one codec only, that all devices have.
  if (`${area.slice(2)}` === `${frame}`) return families[0];
  throw new Error(`the MPD's tile at ${area} has no codec that starts with "${codec}"`);
}

/** Two tilings of one frame would make a plan pay twice. @param {Rectangle[]} rectangles */
function checkOverlaps(rectangles) {
  const all = rectangles.map(sides);
  all.forEach(([left, top, right, bottom], tile) => {
    const shared = all.map(
      ([l, t, r, b]) =>
        Math.max(Math.min(right, r) - Math.max(left, l), 0) *
        Math.max(Math.min(bottom, b) - Math.max(top, t), 0),
    );
    const byOthers = shared.reduce((sum, part) => sum + part) - shared[tile];
    if (byOthers > MOST_COVERED * shared[tile]) {
      throw new Error(
        `the MPD's tile at ${rectangles[tile]} overlaps others, as in two tilings of one frame. ` +
          "If each has a spatial_set_id, pass one as spatialSet",
      );
    }
  });
}

/** Left, top, right and bottom, as parts of the frame. @param {Rectangle} rectangle */
function sides([x, y, w, h, width, height]) {
  return [x / width, y / height, (x + w) / width, (y + h) / height];
}

/** @param {Rectangle} rectangle */
function isWhole([, , w, h, width, height]) {
  return w === width && h === height;
}

/** Groups, in order of appearance. @template T @param {T[]} items @param {(item: T) => unknown} key */
function groupBy(items, key) {
  const groups = /** @type {Map<unknown, T[]>} */ (new Map());
  for (const item of items) groups.set(key(item), [...(groups.get(key(item)) ?? []), item]);
  return [...groups.values()];
}
