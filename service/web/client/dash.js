// Steering a dash.js player.
/** @import { Foreview as Client, Tiles } from "../foreview.d.ts" */
/** @import { Schedule } from "./schedule.js" */
/** @typedef {Client & {schedule: Schedule}} Foreview */
import { GEOMETRY_SCHEMES, SRD } from "./descriptors.js";
import { isOneTrack, isTile, SWITCHING } from "./manifest.js";
import { bufferedEnd, EDGE_SLACK_S } from "./schedule.js";

const BUFFER_TARGETS = [
  "bufferTimeDefault",
  "bufferTimeAtTopQuality",
  "bufferTimeAtTopQualityLongForm",
];

/** @param {any} player @param {Foreview} foreview @param {number} tile */
export function steer(player, foreview, tile, { sound = tile === 0 } = {}) {
  const { srd } = /** @type {Tiles} */ (foreview.request);
  if (!isOneTrack(srd[tile], ladderOf(foreview, tile))) {
    throw new Error(
      `dash.js cannot switch between the adaptation sets of tile ${tile}. ` +
        `Put its qualities in one set, or mark the sets with ${SWITCHING}`,
    );
  }
  const showsTile = (/** @type {any} */ track) =>
    [...track.supplementalProperties, ...track.essentialProperties].some(
      ({ schemeIdUri, value }) => schemeIdUri === SRD && isTile(srd[tile], value, track.codec),
    );

  configure(player, foreview);
  // The sound, and an ad's period, have no tiles, and keep all of their tracks.
  player.setCustomInitialTrackSelectionFunction((/** @type {any[]} */ tracks) =>
    tracks.some(showsTile) ? tracks.filter(showsTile) : tracks,
  );
  if (!sound) {
    player.registerCustomCapabilitiesFilter(
      (/** @type {any} */ { mimeType }) => !mimeType?.startsWith("audio/"),
    );
  }
  const { followers } = foreview.schedule;
  player.on("streamInitialized", () => {
    const video = player.getVideoElement();
    followers.add(video);
    video.addEventListener("emptied", () => followers.delete(video), { once: true });
  });
  player.on("fragmentLoadingCompleted", (/** @type {any} */ { request, response }) => {
    // The wait for the first byte says nothing of the link's speed.
    const dates = [request.firstByteDate ?? request.startDate, request.endDate];
    const [startMs, endMs] = dates.map((date) => performance.now() - (Date.now() - date));
    foreview.downloaded(response?.byteLength, startMs, endMs);
  });

  const rule = {
    getClassName: () => "ForeviewRule",
    /** With no representation, dash.js's own rules decide. @param {any} context */
    getSwitchRequest(context) {
      const video = player.getVideoElement();
      const end = bufferedEnd(video);
      const plan = foreview.at(end === null ? video.currentTime : end + EDGE_SLACK_S)?.quality;
      if (!plan || !showsTile(context.getMediaInfo())) return { representation: null };
      const allowed = context
        .getAbrController()
        .getPossibleVoRepresentationsFilteredBySettings(context.getMediaInfo());
      // The nearest, since another period's bitrates may differ a little from the request's.
      const planned = ladderOf(foreview, tile)[plan[tile]];
      const distances = allowed.map((/** @type {any} */ r) => Math.abs(r.bandwidth - planned));
      const representation = allowed[distances.indexOf(Math.min(...distances))];
      return { representation, priority: 1, reason: { rule: "Foreview" } }; // 1 overrules the rest
    },
  };
  player.addABRCustomRule("qualitySwitchRules", "ForeviewRule", () => ({ create: () => rule }));
}

/**
 * dash.js cannot leave a segment out, so the plan must pay for the tile's lowest quality.
 * @param {Foreview} foreview @param {number} tile
 */
function ladderOf({ request }, tile) {
  const bitrates = /** @type {Tiles} */ (request).ladder[tile];
  if (bitrates[0] === 0) bitrates.shift();
  return bitrates;
}

/** @param {any} player @param {Foreview} foreview */
function configure(player, { schedule }) {
  const { buffer, capabilities } = player.getSettings().streaming;
  // dash.js counts the segment that it is about to fetch toward its target.
  const mostS = schedule.bufferS + schedule.segmentS;
  const targets = BUFFER_TARGETS.map((name) => [name, Math.min(buffer[name], mostS)]);
  // A seek forward leaves a hole in the buffer. After a seek back to before the hole, dash.js jumps
  // over it instead of fetching it. With at most a segment kept behind the playhead, none is left.
  const bufferToKeep = Math.min(buffer.bufferToKeep, schedule.segmentS || 1);
  const understood = GEOMETRY_SCHEMES.map((schemeIdUri) => ({ schemeIdUri }));
  player.updateSettings({
    streaming: {
      capabilities: {
        supportedEssentialProperties: [...capabilities.supportedEssentialProperties, ...understood],
      },
      // Players share what they remember, so each would start on the last one's tile.
      lastMediaSettingsCachingInfo: { enabled: false },
      // The rule plans the end of the buffer; a fast switch would spend that plan on its start.
      buffer: { ...Object.fromEntries(targets), bufferToKeep, fastSwitchEnabled: false },
    },
  });
}
