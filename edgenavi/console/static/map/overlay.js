// Draws what changes as people work: routes, the selection and the vehicles.

import { isRunning } from "../jobs.js";
import { otherEnd } from "../site.js";
import { isDrafting, state } from "../state.js";
import { camera, toScreen } from "./camera.js";
import { distance, nearest } from "./floor.js";
import { drawNewLabels, repeatLabels } from "./labels.js";
import { arrowAlong, arrowhead, colours, discs, font, haloText, lines, pin, shorten } from "./shapes.js";
import { whereVehicleAppears } from "./vehicles.js";

const PIN_REACH = 20; // pixels
const BELOW_A_LABEL = 39; // pixels, at which a vehicle's name leaves that of its waypoint in view

export const letter = (number) => String.fromCharCode(65 + number);

const isHere = (waypoint) => waypoint?.floor === state.floor;
const pointsOf = (ids) => ids.map((id) => state.site.byId.get(id));

export function drawOverlay(context) {
  const { site, tab, draft, answer, start } = state;
  const shown = site.demonstrations.find(({ key }) => key === state.shown);
  for (const job of state.jobs) {
    if (isRunning(job) || (tab === "jobs" && job.id === state.shownJob)) drawJob(context, job);
  }
  if (state.importing) drawNewNames(context);
  else if (tab === "map") drawSelection(context);
  else if (isDrafting()) drawTrip(context, draft, draft.heading);
  else if (tab === "teach" && shown)
    drawTrip(context, { ...shown, ...state.meanings[shown.key] }, shown.heading);
  else if (tab === "ask" && answer) drawAnswer(context, answer);
  else if (tab === "ask" && start) drawStart(context, start.id, start.heading);
  drawHover(context);
  for (const vehicle of state.vehicles) drawVehicle(context, vehicle);
  drawScale(context);
}

// Returns the reading of the answer whose pin is at this pixel, if there is one.
export function optionAt(pixel) {
  const { answer, tab } = state;
  if (!answer || tab !== "ask" || isDrafting() || state.importing) return null;
  const pins = pinsHere(answer).filter(({ option }) => answer.options.length > 1 || option !== answer.chosen);
  return nearest(pins, ({ waypoint }) => distance(toScreen(waypoint), pixel), PIN_REACH)?.option;
}

// Each reading has its pin at a stop that tells it from the others, and from those with a pin already.
export function pinsOf({ options }) {
  const pins = [];
  for (const option of options) {
    const own = option.stops.filter((id) => !options.every(({ stops }) => stops.includes(id)));
    const candidates = [...own, ...option.stops.toReversed()];
    const id = candidates.find((each) => !pins.some((pin) => pin.id === each)) ?? candidates[0];
    pins.push({ option, id, waypoint: state.site.byId.get(id) });
  }
  return pins.filter(({ waypoint }) => waypoint);
}

const pinsHere = (answer) => pinsOf(answer).filter(({ waypoint }) => isHere(waypoint));

function drawAnswer(context, answer) {
  const { options, chosen, start, heading } = answer;
  const others = options.filter((option) => option !== chosen);
  for (const { route } of others) lines(context, steps(pointsOf(route)), colours.doubt, 3, [7, 5]);
  for (const { route } of others) repeatLabels(context, route);
  drawTrip(context, chosen ?? { route: [start], stops: [] }, heading);
  for (const { option, waypoint } of pinsHere(answer)) {
    if (option !== chosen) pin(context, toScreen(waypoint), letter(options.indexOf(option)), colours.doubt);
  }
}

function drawNewNames(context) {
  const firstNames = new Map(
    state.newNames?.placed.toReversed().map(({ waypoint, names }) => [waypoint, names[0]]),
  );
  const waypoints = state.site.points([...firstNames.keys()]).filter(isHere);
  discs(context, waypoints.map(toScreen), 7, colours.route);
  drawNewLabels(context, waypoints, ({ id }) => firstNames.get(id));
}

function drawTrip(context, trip, heading) {
  drawRoute(context, pointsOf(trip.route), colours.route);
  drawStart(context, trip.route[0], heading);
  const passed = state.site
    .points(trip.past?.flat() ?? [])
    .filter(isHere)
    .map(toScreen);
  discs(context, passed, 8, colours.route);
  discs(context, passed, 5, "#fff");
  if (trip.intent !== "none" && trip.intent !== "stop")
    drawStops(context, pointsOf(trip.stops), colours.route);
}

// A job is drawn where its vehicle was sent, whatever has become of the map. What is yet to be sent is dashed.
function drawJob(context, job) {
  const { reached, sent, stops, visited } = job;
  const route = state.site.onFloors(job.route);
  const colour = isRunning(job) && !state.offline ? colours.vehicle : colours.lane;
  const first = isRunning(job) ? Math.max(reached, 0) : 0;
  lines(context, steps(whileOpen(route.slice(Math.max(sent - 1, first)))), colour, 4, [8, 6]);
  drawRoute(context, route.slice(first, sent), colour);
  const where = (id) => route.slice(first).find((point) => point.id === id);
  drawStops(context, (isRunning(job) ? stops : [...visited, ...stops]).map(where), colour);
}

// Returns a route up to its first lane that is closed or gone. The vehicle's own place has no id.
function whileOpen(route) {
  const shut = route.findIndex(({ id }, n) => route[n - 1]?.id && !state.site.isOpen(route[n - 1].id, id));
  return shut < 0 ? route : route.slice(0, shut);
}

function drawRoute(context, points, colour) {
  const segments = steps(points);
  lines(context, segments, "#fff", 11);
  lines(context, segments, colour, 8);
  for (const ends of segments) if (distance(...ends) > 24) arrowAlong(context, ends, 4, "#fff", 0.4);
  repeatLabels(
    context,
    points.map((point) => point?.id),
  );
}

function drawStops(context, points, colour) {
  for (const point of points.filter(isHere)) {
    const numbers = points.flatMap((each, n) => (each?.id === point.id ? [n + 1] : []));
    pin(context, toScreen(point), numbers.join(","), colour);
  }
}

function steps(points) {
  const pairs = points.slice(1).map((point, n) => [points[n], point]);
  return pairs.filter((pair) => pair.every(isHere)).map((pair) => pair.map(toScreen));
}

// A heading is clockwise from up.
function drawStart(context, id, heading) {
  const waypoint = state.site.byId.get(id);
  if (!isHere(waypoint)) return;
  const at = toScreen(waypoint);
  discs(context, [at], 12, colours.route);
  discs(context, [at], 9, "#fff");
  arrowhead(context, at, heading - Math.PI / 2, 7, colours.route);
}

function drawSelection(context) {
  const { site, selection, drag } = state;
  const ends = site.points(selection?.lane ?? []);
  if (ends.length && ends.every(isHere)) lines(context, [ends.map(toScreen)], `${colours.route}55`, 14);
  const waypoint = site.byId.get(selection?.waypoint);
  if (!isHere(waypoint)) return;
  const at = toScreen(drag ?? waypoint);
  if (drag)
    lines(
      context,
      waypoint.links.map((link) => [at, toScreen(otherEnd(link, waypoint))]),
      colours.route,
      2,
      [4, 4],
    );
  discs(context, [at], 16, `${colours.route}40`);
  discs(context, [at], 8, colours.route);
}

function drawHover(context) {
  const { hover } = state;
  if (!isHere(hover)) return;
  const at = toScreen(hover);
  discs(context, [at], 13, `${colours.route}30`);
  context.font = font(13, 600);
  haloText(context, shorten(state.site.label(hover.id)), { x: at.x + 17, y: at.y }, colours.route, "left");
}

function drawVehicle(context, { name, online }) {
  const position = whereVehicleAppears(name);
  if (!position || (position.floor ?? state.floor) !== state.floor) return;
  const [at, colour] = [toScreen(position), online && !state.offline ? colours.vehicle : colours.lane];
  discs(context, [at], 17, "#fff");
  discs(context, [at], 15, colour);
  arrowhead(context, at, -position.theta, 9, "#fff");
  context.font = font(12, 600);
  if (state.vehicles.length > 1)
    haloText(context, shorten(name), { x: at.x, y: at.y + BELOW_A_LABEL }, colour);
}

function drawScale(context) {
  const most = 120 / camera.scale;
  const power = 10 ** Math.floor(Math.log10(most));
  const metres = [5, 2, 1].map((times) => times * power).find((length) => length <= most);
  const [left, right, y] = [16, 16 + metres * camera.scale, camera.height - 16];
  lines(
    context,
    [
      [
        { x: left, y: y - 5 },
        { x: left, y },
        { x: right, y },
        { x: right, y: y - 5 },
      ],
    ],
    colours.quiet,
    1.5,
  );
  context.font = font(12);
  haloText(context, `${metres} m`, { x: (left + right) / 2, y: y - 11 }, colours.quiet);
}
