// What an MPD's descriptors say about a representation, and about the frame that it is cut from.
/** @import { Choices, Projection, Rectangle, Stereo } from "../foreview.d.ts" */

export const SRD = "urn:mpeg:dash:srd:2014";
const PROJECTION = "urn:mpeg:mpegI:omaf:2017:pf";
const COVERAGE = "urn:mpeg:mpegI:omaf:2017:cc";
const FRAME_PACKING = [
  "urn:mpeg:mpegB:cicp:VideoFramePackingType",
  "urn:mpeg:dash:14496:10:frame_packing_arrangement_type:2011",
];
export const GEOMETRY_SCHEMES = [SRD, PROJECTION, COVERAGE, ...FRAME_PACKING];

// These place the picture in ways that a plan cannot follow, whether or not they are essential.
const UNPLANNABLE = new Map([
  ["urn:mpeg:mpegI:omaf:2017:rwpk", "OMAF's region-wise packing"],
  ["urn:mpeg:mpegI:omaf:2017:fomv", "OMAF's fisheye video"],
  ["urn:mpeg:dash:srd:dynamic:2016", "SRD that moves"],
  ["urn:mpeg:dash:stereoid:2011", "a stream for each eye"],
  ["urn:mpeg:dash:13818:1:stereo_video_format_type:2011", "MPEG-2's stereo formats"],
]);
// Essential properties that move no pixel: colour, URL parameters and grouping.
const HARMLESS = /^urn:mpeg:(mpegB:cicp|dash:(urlparam|preselection|adaptation-set-switching)):/;

/** @type {Map<string | null, Projection>} */
const PROJECTIONS = new Map([
  ["0", "equirectangular"],
  ["1", "cubemap"],
]);
/** @type {Map<string | null, Stereo>} */
const STEREO = new Map([
  ["3", "side-by-side"],
  ["4", "top-bottom"],
  ["6", "mono"],
]);
// OMAF counts angles in 65,536ths of a degree.
const UNITS_PER_DEGREE = 2 ** 16;
// A frame that is narrower than this is measured in tiles, not in pixels.
const FEWEST_PIXELS = 256;

/** @param {Element} element @param {string} name */
export const childrenNamed = (element, name) =>
  [...element.children].filter(({ localName }) => localName === name);

/** @param {Element} descriptor */
export const schemeOf = (descriptor) => descriptor.getAttribute("schemeIdUri") ?? "";

/** The element's own and those that it inherits, nearest first. @param {Element | null} element */
export function descriptorsOf(element) {
  const found = [];
  for (let holder = element; holder; holder = holder.parentElement) {
    found.push(...[...holder.children].filter(schemeOf));
  }
  return found;
}

/** With or without a prefix, as packagers differ. @param {Element} element @param {string} name */
const attribute = (element, name) =>
  [...element.attributes].find(({ localName }) => localName === name)?.value.trim() ?? null;

/** Throws if these place a picture in a way that no plan can follow. @param {Element[]} found */
export function checkDescriptors(found) {
  for (const descriptor of found) {
    const scheme = schemeOf(descriptor);
    const name = UNPLANNABLE.get(scheme);
    if (name) throw new Error(`the MPD has ${name} (${scheme}), which cannot be planned`);
    const known = GEOMETRY_SCHEMES.includes(scheme) || HARMLESS.test(scheme);
    if (descriptor.localName === "EssentialProperty" && !known) {
      throw new Error(`the MPD has an essential property that is not understood: ${scheme}`);
    }
  }
}

/** Why a period without SRD has no tiles, if it seems to. @param {Element} mpd */
export function checkOtherTilings(mpd) {
  for (const descriptor of mpd.querySelectorAll("[schemeIdUri]")) {
    const scheme = schemeOf(descriptor);
    if (scheme === COVERAGE) {
      throw new Error(`the MPD places its regions by OMAF's content coverage (${scheme}) alone`);
    }
    if (scheme === SRD && descriptor.parentElement?.localName === "SubRepresentation") {
      throw new Error("the MPD's tiles are SubRepresentations, which cannot be chosen apart");
    }
    if (UNPLANNABLE.has(scheme)) checkDescriptors([descriptor]);
  }
}

/** @typedef {{rectangle: Rectangle, descriptors: Element[], aspect: number}} Placed */

/**
 * The frame's `projection` and `stereo`, each left out if it is the default.
 * @param {Placed[]} tiles `aspect` is the whole frame's, or NaN @param {Choices} choices
 */
export function readFrame(tiles, choices) {
  const all = tiles.flatMap(({ descriptors }) => descriptors);
  const stereo = choices.stereo ?? agreed(all, FRAME_PACKING, "value", STEREO, "stereo");
  let projection =
    choices.projection ?? agreed(all, [PROJECTION], "projection_type", PROJECTIONS, "projection");
  if (!choices.projection && projection !== "cubemap") {
    projection = byCoverage(tiles, stereo) ?? projection;
  }
  if (!stereo && !projection) checkShape(tiles[0]);
  return {
    ...(projection && projection !== "equirectangular" && { projection }),
    ...(stereo && stereo !== "mono" && { stereo }),
  };
}

/**
 * The one meaning that these schemes' descriptors have; undefined if there are none.
 * @template T
 * @param {Element[]} found @param {string[]} schemes @param {string} name of the attribute
 * @param {Map<string | null, T>} meanings @param {string} choice that would overrule it
 */
function agreed(found, schemes, name, meanings, choice) {
  const stated = found.filter((descriptor) => schemes.includes(schemeOf(descriptor)));
  const values = [...new Set(stated.map((d) => attribute(d, name) ?? attribute(d, "value")))];
  if (values.length > 1 || (values.length && !meanings.has(values[0]))) {
    const what = `${schemeOf(stated[0])} is ${values.join(" and ")}`;
    throw new Error(`the MPD's ${what}, which is not understood. If you know it, pass ${choice}`);
  }
  return meanings.get(values[0]);
}

/**
 * Whether the frame spans 360° or 180°, from what OMAF says that its tiles cover together.
 * @param {Placed[]} tiles @param {Stereo | undefined} stereo
 * @returns {Projection | undefined}
 */
function byCoverage(tiles, stereo) {
  const [stated, across, down] = /** @type {number[][]} */ ([[], [], []]);
  const statedDown = [];
  for (const { rectangle, descriptors } of tiles) {
    const coverage = descriptors.find((descriptor) => schemeOf(descriptor) === COVERAGE);
    const regions = [...(coverage?.getElementsByTagNameNS("*", "coverageInfo") ?? [])];
    if (!regions.length) continue;
    const [x, y, w, h, width, height] = rectangle;
    across.push(...withinEye(x / width, (x + w) / width, stereo === "side-by-side"));
    down.push(...withinEye(y / height, (y + h) / height, stereo === "top-bottom"));
    stated.push(...regions.flatMap((region) => span(region, "azimuth", 360)));
    statedDown.push(...regions.flatMap((region) => span(region, "elevation", 180)));
  }
  if (!stated.length) return undefined;

  /** @param {number[]} degrees @param {number[]} parts of the frame @param {number} whole */
  const fits = (degrees, parts, whole) =>
    [Math.min, Math.max].every(
      (end) => Math.abs(end(...degrees) - (end(...parts) - 0.5) * whole) < 2,
    );
  if (fits(statedDown, down, 180)) {
    if (fits(stated, across, 360)) return "equirectangular";
    if (fits(stated, across, 180)) return "equirectangular-180";
  }
  throw new Error(`the MPD's content coverage (${COVERAGE}) is of neither a 360° nor a 180° frame`);
}

/** A region's ends, in degrees that grow as x and y do. */
function span(/** @type {Element} */ region, /** @type {string} */ axis, whole = 360) {
  const centre = -Number(attribute(region, `centre_${axis}`)) / UNITS_PER_DEGREE;
  const range =
    Number(attribute(region, `${axis}_range`) ?? Number.NaN) / UNITS_PER_DEGREE || whole;
  return [centre - range / 2, centre + range / 2];
}

/** A tile's ends as parts of one eye's picture. @param {number} from @param {number} to */
function withinEye(from, to, halved = false) {
  if (!halved) return [from, to];
  if (to <= 0.5) return [2 * from, 2 * to];
  return from >= 0.5 ? [2 * from - 1, 2 * to - 1] : [0, 1];
}

/** A sphere is 2:1, though often squeezed into 16:9. @param {Placed} tile */
function checkShape({ rectangle: [, , , , width, height], aspect }) {
  const shape = aspect || (width >= FEWEST_PIXELS ? width / height : 2);
  if (shape < 1.7 || shape > 2.2) {
    throw new Error(
      `the MPD's frame is ${Number(shape.toFixed(2))}:1, which is not an equirectangular shape, ` +
        "and it states no layout. Pass projection or stereo",
    );
  }
}
