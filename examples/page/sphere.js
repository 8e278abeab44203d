// Each tile's video on its own patch of a sphere, seen from the centre.
import * as THREE from "three";

const { PI, atan, tan } = Math;
const { clamp, degToRad, radToDeg } = THREE.MathUtils;

export function createSphere(canvas, rectangles, videos) {
  const renderer = new THREE.WebGLRenderer({ canvas });
  const scene = new THREE.Scene().add(...rectangles.map((srd, tile) => patch(srd, videos[tile])));
  const camera = new THREE.PerspectiveCamera(70);
  camera.rotation.order = "YXZ";

  function resize() {
    renderer.setSize(innerWidth, innerHeight);
    camera.aspect = innerWidth / innerHeight;
    camera.updateProjectionMatrix();
  }
  resize();
  addEventListener("resize", resize);

  canvas.onpointerdown = ({ pointerId }) => canvas.setPointerCapture(pointerId);
  canvas.onpointermove = ({ buttons, movementX, movementY }) => {
    if (!buttons) return;
    const perPixel = degToRad(camera.fov) / innerHeight;
    camera.rotation.y += movementX * perPixel;
    camera.rotation.x = clamp(camera.rotation.x + movementY * perPixel, -PI / 2, PI / 2);
  };

  // three.js states the vertical angle only.
  const across = () => radToDeg(2 * atan(tan(degToRad(camera.fov / 2)) * camera.aspect));
  return {
    renderer,
    camera,
    fov: () => [clamp(across(), 10, 170), camera.fov],
    render: () => renderer.render(scene, camera),
  };
}

function patch([x, y, w, h, W, H], video) {
  // The quarter turn puts the frame's centre straight ahead, so that yaw_offset is 0.
  const across = [PI / 2 + (2 * PI * x) / W, (2 * PI * w) / W];
  const down = [(PI * y) / H, (PI * h) / H];
  const geometry = new THREE.SphereGeometry(10, 16, 16, ...across, ...down).scale(-1, 1, 1);
  const map = new THREE.VideoTexture(video);
  map.colorSpace = THREE.SRGBColorSpace;
  return new THREE.Mesh(geometry, new THREE.MeshBasicMaterial({ map }));
}
