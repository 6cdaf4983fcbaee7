// Decides when the two canvases are drawn.
//
// While the view is panned or zoomed, the base canvas is only shifted. It is drawn again once the view rests,
// or, if that is cheap, as soon as the view leaves what was drawn.

import { byId } from "../dom.js";
import { state, watch } from "../state.js";
import { loadBackdrops } from "./backdrop.js";
import { drawBase } from "./base.js";
import { camera, fit, move, toScreen } from "./camera.js";
import { shownFloor } from "./floor.js";
import { drawOverlay } from "./overlay.js";
import { isGliding } from "./vehicles.js";

const CROWDED = 400; // waypoints in view
const MARGIN = 160; // pixels drawn beyond each edge, for a pan to uncover
const REST_MS = 120;

const [base, overlay] = [byId("base"), byId("overlay")];
let drawn = null; // the camera that the base canvas shows, or null if it is out of date
let frame = 0;
let resting = 0;
let fitted = null; // the site that the camera was last fitted to

export function startPainting() {
  camera.onMove = requestFrame;
  loadBackdrops(redraw);
  watch(["site", "floor", "tab", "importing"], redraw);
  watch(
    ["answer", "draft", "shown", "meanings", "newNames", "start", "selection", "drag", "hover"],
    requestFrame,
  );
  watch(["vehicles", "jobs", "shownJob", "offline"], requestFrame);
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width) move({ width: contentRect.width, height: contentRect.height });
    redraw();
  }).observe(byId("view"));
}

function redraw() {
  drawn = null;
  requestFrame();
}

function requestFrame() {
  frame ||= requestAnimationFrame(paint);
}

function paint() {
  const isReady = state.site?.waypoints.length && camera.width;
  if (isReady && fitted !== state.site.scan) {
    fitted = state.site.scan;
    fit(shownFloor().waypoints);
  }
  frame = 0;
  if (!isReady) return;
  const hasMoved = drawn && ["x", "y", "scale"].some((key) => drawn[key] !== camera[key]);
  if (hasMoved && (drawn.count > CROWDED || isCovered())) {
    shiftBase();
  } else if (hasMoved || !drawn) {
    drawn = { ...camera, count: drawBase(cleared(base, MARGIN), MARGIN) };
    base.style.transform = `translate(${-MARGIN}px, ${-MARGIN}px)`;
  }
  drawOverlay(cleared(overlay, 0));
  if (isGliding()) requestFrame();
}

function isCovered() {
  const { x, y } = toScreen(drawn);
  const isAlike = Math.abs(Math.log(camera.scale / drawn.scale)) < 0.2;
  return isAlike && Math.max(Math.abs(x - camera.width / 2), Math.abs(y - camera.height / 2)) < MARGIN;
}

function shiftBase() {
  const [centre, ratio] = [toScreen(drawn), camera.scale / drawn.scale];
  const [x, y] = [
    centre.x - ratio * (camera.width / 2 + MARGIN),
    centre.y - ratio * (camera.height / 2 + MARGIN),
  ];
  const transform = `translate(${x}px, ${y}px) scale(${ratio})`;
  if (transform === drawn.transform) return; // A frame for the vehicle's sake must not put off the rest.
  base.style.transform = drawn.transform = transform;
  clearTimeout(resting);
  resting = setTimeout(redraw, REST_MS);
}

function cleared(canvas, margin) {
  const [width, height] = [camera.width + 2 * margin, camera.height + 2 * margin];
  const density = Math.min(devicePixelRatio, 2);
  const size = { width: Math.round(width * density), height: Math.round(height * density) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.setTransform(density, 0, 0, density, margin * density, margin * density);
  context.clearRect(-margin, -margin, width, height);
  return context;
}
