// The base layer, played by dash.js as any ordinary stream. It carries the sound and the clock.
import { Debug, MediaPlayer } from "dashjs";

/** @param {HTMLVideoElement} video @param {string} mpd */
export function playBase(video, mpd) {
  const player = MediaPlayer().create();
  player.updateSettings({
    // dash.js ignores the tiles, whose property it does not know, but would warn of each.
    debug: { logLevel: Debug.LOG_LEVEL_ERROR },
    // After a seek back into an older part of its buffer, dash.js does not fetch the hole that
    // follows, but jumps it. So it keeps only a second behind; the browser's cache has the rest.
    streaming: { buffer: { bufferToKeep: 1 }, gaps: { jumpGaps: false } },
  });

  // If dash.js notices the end before the browser does, it seeks there. On hearing of that seek it
  // would notice the end again, and so on for ever.
  const hideSeekToEnd = (/** @type {Event} */ event) => {
    if (video.currentTime > video.duration - 0.001) event.stopPropagation();
  };
  document.addEventListener("seeking", hideSeekToEnd, { capture: true });

  // Browsers let a page start by itself only in silence.
  player.on("playbackNotAllowed", () => {
    if (video.muted) return;
    video.muted = true;
    player.play();
  });
  player.initialize(video, mpd, true);
}
