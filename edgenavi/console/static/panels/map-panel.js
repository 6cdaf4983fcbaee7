// The "Edit map" panel: the selected waypoint or lane, or else the site's places.

import { actions, button, byId, element, fill, item, list, paragraph } from "../dom.js";
import { otherEnd } from "../site.js";
import { state, update, watch } from "../state.js";
import { changeLink, removeName, removeWaypoint, selectLink, selectWaypoint } from "./map-editing.js";

const MOST_LISTED = 100;
const TOOLS = {
  add: ["Add a waypoint", "Click where the new waypoint goes. It will be linked to this one."],
  link: ["Link", "Click the waypoint to link this one to. For a lift, show its other floor first."],
  move: ["Move", "Click where it should be. You can also drag it."],
};

const label = ({ id }) => state.site.label(id);
const toolButton = (name) =>
  button(TOOLS[name][0], () => update({ tool: state.tool === name ? null : name }), {
    ariaPressed: state.tool === name,
  });
const heading = (text) => element("h3", {}, text);
const title = (text) =>
  element(
    "div",
    { className: "row" },
    element("h2", { className: "grow", dir: "auto" }, text),
    button("Done", () => update({ selection: null, tool: null })),
  );

watch(["site", "selection", "tool"], () => {
  const { site, selection } = state;
  const [waypoint, link] = [
    site.byId.get(selection?.waypoint),
    selection?.lane && site.link(...selection.lane),
  ];
  const [above, below] = waypoint ? waypointParts(waypoint) : link ? linkParts(link) : siteParts(site);
  fill(byId("selected"), above);
  fill(byId("map-details"), below);
  byId("name-form").hidden = !waypoint;
});

function siteParts({ named, links }) {
  const closed = links.filter((link) => link.closed);
  const place = (each) => item(each.names.join(", "), each.floor, () => selectWaypoint(each));
  const lane = (link) => item(`${label(link.a)} – ${label(link.b)}`, link.a.floor, () => selectLink(link));
  const next =
    (state.tool &&
      "Click where the new waypoint goes. It will be linked to the nearest one on this floor.") ||
    (named.length && "Click a waypoint to name, move or link it. Click a lane to close it.") ||
    "Start by naming places: click a waypoint, and type what people call it.";
  return [
    [
      paragraph(next, "prompt"),
      actions(
        toolButton("add"),
        button("Import names…", () => update({ importing: "names", tool: null })),
        button("Import a newer map…", () => update({ importing: "map", tool: null })),
      ),
    ],
    [
      closed.length && [heading("Closed lanes"), list(closed.slice(0, MOST_LISTED).map(lane))],
      named.length && [heading("Named places"), list(named.slice(0, MOST_LISTED).map(place))],
      named.length > MOST_LISTED && paragraph("Use “Find a place” for the others.", "hint"),
    ],
  ];
}

function waypointParts(waypoint) {
  const { id, x, y, floor, names, links } = waypoint;
  const chip = (name) =>
    element(
      "span",
      { className: "chip" },
      element("bdi", {}, name),
      button("✕", () => removeName(waypoint, name), {
        className: "small",
        ariaLabel: `Remove the name ${name}`,
      }),
    );
  const lane = (link) => {
    const way = link.closed
      ? "Closed"
      : !link.oneWay
        ? "Both ways"
        : link.a === waypoint
          ? "One way, to there"
          : "One way, from there";
    const other = otherEnd(link, waypoint);
    return item(other.floor === floor ? label(other) : state.site.labelWithFloor(other.id), way, () =>
      selectLink(link),
    );
  };
  const facts = [
    names.length && names[0] !== id && `waypoint ${id}`,
    floor,
    `x ${x.toFixed(2)} m, y ${y.toFixed(2)} m`,
  ];
  return [
    [
      title(label(waypoint)),
      paragraph(facts.filter(Boolean).join(" · "), "hint"),
      names.length && actions(names.map(chip)),
    ],
    [
      actions(Object.keys(TOOLS).map(toolButton)),
      state.tool && paragraph(TOOLS[state.tool][1], "prompt"),
      heading("Lanes"),
      links.length ? list(links.map(lane)) : paragraph("None, so the robot cannot get here.", "error"),
      actions(button("Delete this waypoint…", () => removeWaypoint(waypoint), { className: "danger" })),
    ],
  ];
}

function linkParts(link) {
  const [a, b] = state.site.points(state.selection.lane); // in the order in which it was selected
  const current = !link.oneWay ? "both" : link.a === a ? "forward" : "backward";
  const change = (verb, changes) => () => changeLink(verb, { ...link, a, b }, { way: current, ...changes });
  const ways = {
    both: "Both ways",
    forward: `Only towards ${label(b)}`,
    backward: `Only towards ${label(a)}`,
  };
  const way = ([name, text]) =>
    item(text, "", change("changed the direction between", { way: name }), { ariaPressed: name === current });
  const toggle = change(`${link.closed ? "reopened" : "closed"} the lane between`, { closed: !link.closed });
  return [
    [
      title(link.closed ? "Closed lane" : "Lane"),
      paragraph(`Between ${[a, b].map(({ id }) => state.site.labelWithFloor(id)).join(" and ")}`, "hint"),
    ],
    [
      actions(button(link.closed ? "Reopen this lane" : "Close this lane", toggle, { className: "primary" })),
      paragraph("No new route takes a closed lane. You can reopen it at any time.", "hint"),
      heading("Direction"),
      list(Object.entries(ways).map(way)),
      actions(
        button("Delete this lane", change("deleted the lane between", { way: "none" }), {
          className: "danger",
        }),
      ),
    ],
  ];
}
