// What surrounds the panels: the title, undo, the tabs, and problems with the site's files.

import { byId, count, fill, paragraph } from "../dom.js";
import { complain, notify } from "../notices.js";
import { change } from "../server.js";
import { state, update, watch } from "../state.js";

const WAYS = { undo: "Undone", redo: "Done again" };
const tabs = [...document.querySelectorAll("[data-tab]")];

for (const tab of tabs) {
  tab.onclick = () => {
    fill(byId("notices"));
    update({ tab: tab.dataset.tab, tool: null });
  };
}

for (const [way, said] of Object.entries(WAYS)) {
  byId(way).onclick = () => change(way, {}).then(({ label }) => notify(`${said}: ${label}.`), complain);
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") update(state.tool ? { tool: null } : { selection: null });
  const isTyping = event.target.value || byId("dialog").open;
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z" && !isTyping) {
    event.preventDefault();
    byId(event.shiftKey ? "redo" : "undo").click();
  }
});

watch(["site"], () => {
  const { scan, waypoints, named } = state.site;
  document.title = scan ? `${scan} · edgenavi` : "edgenavi";
  fill(byId("site-name"), scan ?? "edgenavi");
  fill(
    byId("site-size"),
    waypoints.length && `${count(waypoints.length, "waypoint")}, ${count(named.length, "named place")}`,
  );
  for (const way in WAYS)
    Object.assign(byId(way), { disabled: !state.site[way], title: state.site[way] ?? "" });
});

watch(["site", "tab", "draft", "importing"], () => {
  const { site, tab, draft, importing } = state;
  const isDrafting = draft && tab !== "map";
  byId("workspace").hidden = importing || !site.waypoints.length;
  byId("draft").hidden = !isDrafting;
  for (const each of tabs) {
    each.ariaPressed = each.dataset.tab === tab;
    byId(each.dataset.tab).hidden = isDrafting || each.dataset.tab !== tab;
  }
});

watch(["site", "offline"], () => {
  const { site, offline } = state;
  const parts =
    (offline && [paragraph(`${offline} Trying again…`)]) ||
    (site?.problems.length && [
      paragraph(["A file of this site needs mending:", ...site.problems].join("\n")),
    ]);
  fill(byId("problems"), parts);
  byId("problems").hidden = !parts;
});
