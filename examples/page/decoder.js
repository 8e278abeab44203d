// A worker that decodes the tiles' segments. On the page's own thread, a decoder would wait for
// each frame of the sphere to be drawn before it could go on.
/** @import { Job } from "./tile.js" */

// A segment's frames go back through its message's port, and then null, or an error's text.
addEventListener("message", async (/** @type {MessageEvent<Job>} */ { data, ports: [port] }) => {
  const decoder = new VideoDecoder({
    output: (frame) => port.postMessage(frame, [frame]),
    error: () => {}, // `flush` fails with the same error
  });
  try {
    decoder.configure(data.config);
    for (const chunk of data.chunks) decoder.decode(chunk);
    await decoder.flush();
    decoder.close();
    port.postMessage(null);
  } catch (error) {
    port.postMessage(String(error));
  }
});
