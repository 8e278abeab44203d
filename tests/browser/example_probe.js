// Watches the example's picture. It goes by the pixels, not by what the player believes.
import("/main.js").then((main) => {
  Object.assign(window, main, { seen: [] });
  const { canvas } = main.picture;
  const [columns, rows] = [6, 4];
  const [w, h] = [canvas.width / columns, canvas.height / rows];

  // A run of pixels in the middle of each tile gives its brightness, its detail and its colour.
  function measure({ data }, tile) {
    const [x, y] = [((tile % columns) + 0.5) * w, (Math.floor(tile / columns) + 0.5) * h];
    const pixels = Array.from({ length: 16 }, (_, i) => 4 * (y * canvas.width + x + i));
    const green = pixels.map((at) => data[at + 1]);
    const luma = (at) => 0.2126 * data[at] + 0.7152 * data[at + 1] + 0.0722 * data[at + 2];
    return {
      level: 16 + (pixels.reduce((sum, at) => sum + luma(at), 0) / 16) * (219 / 255),
      sharp: Math.max(...green) - Math.min(...green) > 40,
      blue: data[pixels[0] + 2] > data[pixels[0]],
    };
  }

  (function watch() {
    requestAnimationFrame(watch);
    if (Number.isNaN(main.picture.time) || main.video.seeking) return;
    const image = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const tiles = Array.from({ length: columns * rows }, (_, tile) => measure(image, tile));
    const having = (name) => tiles.flatMap((tile, index) => (tile[name] ? [index] : []));
    window.seen.push({
      time: main.picture.time,
      levels: tiles.map(({ level }) => level),
      sharp: having("sharp"),
      blue: having("blue"),
      planned: main.schedule.planned,
    });
  })();
});
