// The floor that is shown: its waypoints and links, and what lies under a pointer.

import { state } from "../state.js";
import { camera, toSite } from "./camera.js";

let last = {};

// `spacing` is the length of a typical lane, in metres.
export function shownFloor() {
  const { site, floor } = state;
  if (last.site !== site || last.floor !== floor) {
    const waypoints = site.waypoints.filter((waypoint) => waypoint.floor === floor);
    const links = site.links.filter(({ a, b }) => a.floor === floor && b.floor === floor);
    const lengths = Float64Array.from(links, ({ a, b }) => distance(a, b)).sort();
    last = { site, floor, waypoints, links, spacing: lengths[lengths.length >> 1] || 1 };
  }
  return last;
}

export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

// `reach` is in pixels. Short lanes can still be hit, as a waypoint's reach shrinks where lanes can be chosen.
export function hitAt(pixel, reach) {
  const { waypoints, links, spacing } = shownFloor();
  const [place, metres] = [toSite(pixel), reach / camera.scale];
  const choosesLanes = state.tab === "map" && !state.tool;
  const close = choosesLanes ? Math.min(metres, Math.max(spacing / 3, metres / 3)) : 1.5 * metres;
  const waypoint = nearest(waypoints, (each) => distance(each, place), close);
  const link =
    choosesLanes && !waypoint ? nearest(links, (each) => distanceToLink(each, place), metres) : null;
  return { pixel, place, waypoint, link };
}

export function nearest(candidates, measure, limit = Infinity) {
  let best = null;
  for (const candidate of candidates) {
    const metres = measure(candidate);
    if (metres < limit) [best, limit] = [candidate, metres];
  }
  return best;
}

function distanceToLink({ a, b }, { x, y }) {
  const [dx, dy] = [b.x - a.x, b.y - a.y];
  const share = Math.min(Math.max(((x - a.x) * dx + (y - a.y) * dy) / (dx * dx + dy * dy || 1), 0), 1);
  return Math.hypot(a.x + share * dx - x, a.y + share * dy - y);
}
