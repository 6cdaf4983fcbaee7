// Selects waypoints and lanes, and changes them.

import { edit } from "../changes.js";
import { byId, count, onSubmit, paragraph } from "../dom.js";
import { reveal } from "../map/camera.js";
import { distance, nearest, shownFloor } from "../map/floor.js";
import { confirmed, notify } from "../notices.js";
import { state, update, watch } from "../state.js";

const label = (id) => state.site.label(id);
const inMillimetres = ({ x, y }) => ({ x: Number(x.toFixed(3)), y: Number(y.toFixed(3)) });

export function selectWaypoint(waypoint) {
  reveal([waypoint]);
  update({ selection: { waypoint: waypoint.id }, tool: null });
}

export function selectLink({ a, b }) {
  reveal(a.floor === state.floor ? [b, a] : [a, b]);
  update({ selection: { lane: [a.id, b.id] }, tool: null });
}

export function clickToEdit({ place, waypoint, link }) {
  const [tool, selected] = [state.tool, state.site.byId.get(state.selection?.waypoint)];
  if (tool === "move") return moveSelected(place);
  if (tool === "add") return addWaypoint(place, selected);
  if (tool === "link") return waypoint && waypoint !== selected && linkWaypoints(selected, waypoint);
  update({
    selection: waypoint ? { waypoint: waypoint.id } : link ? { lane: [link.a.id, link.b.id] } : null,
  });
  // On a tablet, the keyboard would cover the map.
  if (waypoint && matchMedia("(pointer: fine)").matches) byId("new-name").focus();
}

// It is linked to the selected waypoint, or else to the nearest on the floor that is shown.
async function addWaypoint(place, selected) {
  const beside = selected ?? nearest(shownFloor().waypoints, (each) => distance(each, place));
  update({ tool: null });
  const outcome = await edit(`added a waypoint, linked to ${state.site.labelWithFloor(beside.id)}`, {
    edit: "add",
    beside: beside.id,
    ...inMillimetres(place),
  });
  if (outcome) update({ selection: { waypoint: outcome.added } });
}

async function linkWaypoints(a, b) {
  if (state.site.link(a.id, b.id)) notify("These two are linked already.");
  else if (a.floor === b.floor || (await confirmedAcrossFloors(a, b)))
    await changeLink("linked", { a, b }, { way: "both" });
  if (state.site.link(a.id, b.id)) selectLink(state.site.link(a.id, b.id));
}

function confirmedAcrossFloors(a, b) {
  const ends = [a, b].map(({ id }) => state.site.labelWithFloor(id)).join(" and ");
  const warning = `Routes will then lead straight between ${ends}. That is right only for a lift or a ramp.`;
  return confirmed("Link two floors?", paragraph(warning), "Link the floors");
}

export async function moveSelected(place) {
  const { waypoint } = state.selection;
  update({ tool: null, drag: place });
  await edit(`moved ${label(waypoint)}`, { edit: "move", waypoint, ...inMillimetres(place) });
  update({ drag: null });
}

export function changeLink(verb, { a, b, oneWay, closed }, changes) {
  const fields = { edit: "link", a: a.id, b: b.id, way: oneWay ? "forward" : "both", closed, ...changes };
  return edit(`${verb} ${label(a.id)} and ${label(b.id)}`, fields);
}

export function removeName({ id }, name) {
  return edit(`removed the name “${name}”`, { edit: "name", waypoint: id, name, remove: true });
}

export async function removeWaypoint({ id, names, links }) {
  const { version, demonstrations } = state.site;
  const using = demonstrations.filter(({ route }) => route.includes(id)).length;
  const consequences = [
    paragraph(`This also deletes its ${count(links.length, "lane")}${names.length ? " and its names" : ""}.`),
    using &&
      paragraph(`${count(using, "taught route")} will take a detour, or lead nowhere if this was a stop.`),
  ];
  if (await confirmed(`Delete ${label(id)}?`, consequences, "Delete", "danger solid")) {
    await edit(`deleted ${label(id)}`, { edit: "remove", waypoint: id }, version);
  }
}

onSubmit(byId("name-form"), async () => {
  const input = byId("new-name");
  const name = input.value;
  const added = await edit(`added the name “${name.trim()}”`, {
    edit: "name",
    waypoint: state.selection.waypoint,
    name,
  });
  if (added && input.value === name) input.value = "";
});

// What is selected is on the floor that is shown, so that no edit lands out of sight. Only a link may reach
// across floors.
watch(["site", "floor", "selection", "tool"], () => {
  const { site, floor, selection, tool } = state;
  if (!selection) return;
  const ends = site.points(selection.lane ?? [selection.waypoint]);
  const isThere = selection.lane ? site.link(...selection.lane) : ends.length;
  const isShown = tool === "link" || ends.some((end) => end.floor === floor);
  if (!isThere || !isShown) update({ selection: null, tool: tool === "add" ? tool : null });
});
