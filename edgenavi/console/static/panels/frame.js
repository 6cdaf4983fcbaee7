// What surrounds the panels: the title, undo and the tabs.

import { change } from "../changes.js";
import { byId, count, fill } from "../dom.js";
import { fit, isInView } from "../map/camera.js";
import { shownFloor } from "../map/floor.js";
import { complain, notify } from "../notices.js";
import { isDrafting, state, update, watch } from "../state.js";

const WAYS = { undo: "Undone", redo: "Done again" };
const tabs = [...document.querySelectorAll("[data-tab]")];

for (const tab of tabs) tab.onclick = () => update({ tab: tab.dataset.tab, tool: null, importing: null });

for (const [way, said] of Object.entries(WAYS)) {
  byId(way).onclick = () =>
    change(way, {}).then(({ label }) => {
      notify(`${said}: ${label}.`);
      // Another building's map may lie anywhere.
      if (!shownFloor().waypoints.some(isInView)) fit(shownFloor().waypoints);
    }, complain);
}

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || byId("dialog").open) return;
  if (event.key === "Escape") update(state.tool ? { tool: null } : { selection: null });
  const isTyping = event.target.matches(":read-write");
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z" && !isTyping) {
    event.preventDefault();
    byId(event.shiftKey ? "redo" : "undo").click();
  }
});

watch(["site"], () => {
  const { scan, waypoints, named, steps } = state.site;
  document.title = scan ? `${scan} · edgenavi` : "edgenavi";
  fill(byId("site-name"), scan ?? "edgenavi");
  fill(
    byId("site-size"),
    waypoints.length && `${count(waypoints.length, "waypoint")}, ${count(named.length, "named place")}`,
  );
  for (const way in WAYS) Object.assign(byId(way), { disabled: !steps[way], title: steps[way] ?? "" });
});

// One panel shows at a time. The vehicles stay beneath it whatever it is, so a job can always be cancelled.
watch(["site", "tab", "draft", "importing"], () => {
  const { site, tab } = state;
  const importing = site.scan ? state.importing : "map";
  const hasMap = site.waypoints.length > 0;
  const panel = importing ? `import-${importing}` : hasMap && (isDrafting() ? "draft" : tab);
  Object.assign(byId("workspace"), { hidden: false, className: hasMap ? "" : "without-map" });
  for (const each of byId("panels").children) each.hidden = each.id !== panel;
  for (const each of tabs) each.ariaPressed = each.dataset.tab === tab;
});

watch(["tab", "importing", "selection"], () => byId("panels").scrollTo(0, 0));
