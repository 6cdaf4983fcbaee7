// Lists the taught routes, the newest first, to edit or delete.

import { edit } from "../changes.js";
import { actions, button, byId, element, fill, item, paragraph } from "../dom.js";
import { reveal } from "../map/camera.js";
import { folded } from "../map/search.js";
import { complain } from "../notices.js";
import { request } from "../server.js";
import { state, update, watch } from "../state.js";
import { beginDraft } from "./draft.js";

const MOST_LISTED = 100;
const REMARKS = {
  detour: "Takes a detour, as the way you taught is closed or gone",
  aside: "The way you taught is closed or gone. These words still mean these stops",
  replaced: "No longer counts: the same words were taught again later",
};

let explained = null; // the files for which the planner's meanings were last asked

byId("new-demonstration").onclick = () => beginDraft({ instruction: "", heading: 0, route: [], stops: [] });
byId("filter").oninput = show;

watch(["site", "tab"], async () => {
  const { files, demonstrations } = state.site;
  if (state.tab !== "teach" || explained === files || !demonstrations.length) return;
  explained = files;
  try {
    const meanings = await request("meanings", null, { seconds: 120 });
    if (explained === files) update({ meanings });
  } catch (error) {
    explained = null;
    complain(error);
  }
});
watch(["site", "shown", "meanings"], show);

function show() {
  const demonstrations = state.site.demonstrations.map((each) => ({ ...each, ...state.meanings[each.key] }));
  const wanted = folded(byId("filter").value);
  const matching = demonstrations.filter(
    (each) => !wanted || folded(`${each.instruction} ${meaning(each)}`).includes(wanted),
  );
  const rest = matching.length - MOST_LISTED;
  const remark =
    (!demonstrations.length && "None yet. Ask something, then confirm the route or show the right way.") ||
    (!matching.length && "None matches.") ||
    (rest > 0 && `And ${rest} more: search to find them.`);
  byId("filter").hidden = demonstrations.length < 6 && !wanted;
  fill(
    byId("demonstrations"),
    matching.slice(-MOST_LISTED).reverse().map(row),
    remark && element("li", {}, paragraph(remark, "prompt")),
  );
}

function meaning({ intent, route, stops, past }) {
  if (intent !== "go") return "The robot does not move";
  const { site } = state;
  const passing = (ids = []) => ids.map((id) => `past ${site.label(id)} `).join("");
  const legs = stops.map((id, n) => `${passing(past[n])}to ${site.labelWithFloor(id)}`);
  return `From ${site.label(route[0])} ${legs.join(", then ")}`;
}

function row(demonstration) {
  const { instruction, route, key, counts = true } = demonstration;
  const isShown = state.shown === key;
  const toggle = () => {
    update({ shown: isShown ? null : key });
    reveal(state.site.points(route));
  };
  const summary = item(instruction, meaning(demonstration), toggle, { ariaPressed: isShown });
  const remark = REMARKS[counts ? demonstration.state : "replaced"];
  if (remark) summary.append(element("small", { className: "doubt" }, remark));
  const change = () => beginDraft({ ...demonstration, replaces: key });
  const forget = () => edit(`deleted “${instruction}”`, { edit: "forget", demonstration: key });
  return element(
    "li",
    { className: counts ? "" : "replaced" },
    summary,
    isShown && actions(button("Edit", change), button("Delete", forget, { className: "danger" })),
  );
}
