// Which part of the site is in view. Sites have y up, and screens have it down.

import { state, update } from "../state.js";

const MIN_SCALE = 0.005;
const MAX_SCALE = 400;
const MAX_FITTED_SCALE = 90;
const MARGIN = 44; // pixels
const WALLS = 2; // metres beyond the outermost waypoints

export const camera = { x: 0, y: 0, scale: 1, width: 0, height: 0, onMove() {} }; // scale: pixels a metre

export const toScreen = ({ x, y }) => ({
  x: camera.width / 2 + (x - camera.x) * camera.scale,
  y: camera.height / 2 - (y - camera.y) * camera.scale,
});

export const toSite = ({ x, y }) => ({
  x: camera.x + (x - camera.width / 2) / camera.scale,
  y: camera.y - (y - camera.height / 2) / camera.scale,
});

export function move(changes) {
  Object.assign(camera, changes);
  camera.onMove();
}

export function pan(right, down) {
  move({ x: camera.x - right / camera.scale, y: camera.y + down / camera.scale });
}

// What is under the pixel `about` stays there.
export function zoom(factor, about = { x: camera.width / 2, y: camera.height / 2 }) {
  const held = toSite(about);
  camera.scale = Math.min(Math.max(camera.scale * factor, MIN_SCALE), MAX_SCALE);
  const now = toScreen(held);
  pan(about.x - now.x, about.y - now.y);
}

export function fit(points, maxScale = MAX_FITTED_SCALE) {
  if (!points.length) return;
  const [left, right] = range(points, "x");
  const [bottom, top] = range(points, "y");
  const room = (pixels) => Math.max(pixels - 2 * MARGIN, pixels / 2);
  const scale = Math.min(room(camera.width) / (right - left), room(camera.height) / (top - bottom), maxScale);
  move({ x: (left + right) / 2, y: (bottom + top) / 2, scale: Math.max(scale, MIN_SCALE) });
}

// Brings waypoints into view, on the floor of the last. The map stays put if they are in view already.
export function reveal(waypoints) {
  if (!waypoints.length) return;
  update({ floor: waypoints.at(-1).floor });
  const here = waypoints.filter((waypoint) => waypoint.floor === state.floor);
  if (!here.every(isInView)) fit(here, camera.scale);
}

export function isInView(point) {
  const { x, y } = toScreen(point);
  return x > 20 && y > 20 && x < camera.width - 20 && y < camera.height - 20;
}

function range(points, axis) {
  return points.reduce(
    ([low, high], p) => [Math.min(low, p[axis] - WALLS), Math.max(high, p[axis] + WALLS)],
    [Infinity, -Infinity],
  );
}
