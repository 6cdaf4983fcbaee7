// Places and draws waypoints' labels. One that would cover another is left out, and names come first.

import { floorName, otherEnd } from "../site.js";
import { state } from "../state.js";
import { toScreen } from "./camera.js";
import { colours, font, haloText, shorten } from "./shapes.js";

const MAX_OF_A_KIND = 300;
const CROWD = 60; // named places in view, beyond which fewer labels read better

let placed = [];

// `room` is the pixels between neighbours.
export function drawLabels(context, waypoints, room) {
  const named = waypoints.filter(({ names }) => names.length);
  const lifts = waypoints.filter((waypoint) => otherFloors(waypoint).length);
  const showsIds = state.tab === "map" && state.importing !== "names" && room > 60;
  const unnamed = showsIds ? waypoints.filter(({ names }) => !names.length) : [];
  const labels = [
    ...labelsOf(named, ({ names }) => names[0], font(14, 600), colours.ink),
    ...labelsOf(lifts, (waypoint) => `↕ ${otherFloors(waypoint).join(", ")}`, font(12), colours.route),
    ...labelsOf(unnamed, ({ id }) => id, font(12), colours.quiet),
  ];
  placed = [];
  for (const label of labels)
    place(context, label, placed, named.length > CROWD ? 24 : 0, room > 12 ? 23 : 13);
  for (const label of placed) draw(context, label);
}

// Draws the labels along a route once more, so that it does not hide them.
export function repeatLabels(context, route) {
  const ids = new Set(route);
  for (const label of placed) if (ids.has(label.waypoint.id)) draw(context, label);
}

// Draws names that are yet to be given, clear of those that are there.
export function drawNewLabels(context, waypoints, textOf) {
  const boxes = placed.map((label) => {
    const { x, y } = toScreen(label.waypoint);
    return { ...label, x, y: y + label.shift };
  });
  for (const label of labelsOf(waypoints, textOf, font(14, 600), colours.route))
    place(context, label, boxes, 0, 20);
  for (const label of boxes.slice(placed.length)) draw(context, label);
}

function labelsOf(waypoints, textOf, face, colour) {
  const some = waypoints.filter((_, n) => n % Math.ceil(waypoints.length / MAX_OF_A_KIND) === 0);
  return some.map((waypoint) => ({ waypoint, text: shorten(textOf(waypoint)), face, colour }));
}

function place(context, label, boxes, air, gap) {
  context.font = label.face;
  const { x, y } = toScreen(label.waypoint);
  const half = context.measureText(label.text).width / 2 + 3 + air;
  const isClear = (box, shift) =>
    Math.abs(box.y - y - shift) > 15 + air || Math.abs(box.x - x) > box.half + half;
  const shifts = lanesLeadUp(label.waypoint) ? [gap, -gap] : [-gap, gap];
  const shift = shifts.find((each) => boxes.every((box) => isClear(box, each)));
  if (shift) boxes.push({ ...label, x, y: y + shift, half, shift });
}

function draw(context, { waypoint, text, face, colour, shift }) {
  const { x, y } = toScreen(waypoint);
  context.font = face;
  haloText(context, text, { x, y: y + shift }, colour);
}

function lanesLeadUp(waypoint) {
  const ends = waypoint.links.map((link) => otherEnd(link, waypoint));
  const sines = ends.map(({ x, y }) => Math.sin(Math.atan2(y - waypoint.y, x - waypoint.x)));
  return Math.max(0, ...sines) > Math.max(0.3, -Math.min(...sines) + 0.1);
}

function otherFloors(waypoint) {
  const floors = waypoint.links.map((link) => otherEnd(link, waypoint).floor);
  return floors.filter((floor) => floor !== waypoint.floor).map(floorName);
}
