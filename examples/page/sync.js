// Video elements each keep their own time, so the others chase the first.

const CLOSE_ENOUGH_S = 0.02;
const TOO_FAR_S = 1;

export function keepInStep([leader, ...followers]) {
  if (leader.seeking) return;
  for (const video of followers) {
    if (video.seeking || !video.readyState) continue;
    const behindS = leader.currentTime - video.currentTime;
    if (Math.abs(behindS) > (leader.paused ? CLOSE_ENOUGH_S : TOO_FAR_S)) {
      video.currentTime = leader.currentTime;
    }
    // In steps, since every change of rate is an event for dash.js to handle.
    const rate = 1 + Math.max(-0.5, Math.min(0.5, Math.round(behindS * 20) / 10));
    if (video.playbackRate !== rate) video.playbackRate = rate;
  }
}
