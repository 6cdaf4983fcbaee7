// Lists the taught routes, the newest first, to edit or delete.

import { actions, button, byId, element, fill, item, paragraph } from "../dom.js";
import { reveal } from "../map/camera.js";
import { folded } from "../map/search.js";
import { edit } from "../server.js";
import { state, update, watch } from "../state.js";
import { beginDraft } from "./draft.js";

const MOST_LISTED = 100;
const REMARKS = {
  detour: "Takes a detour, as the way you taught is closed or gone",
  aside: "Set aside until there is a way again",
};

byId("new-demonstration").onclick = () => beginDraft({ instruction: "", heading: 0, route: [], stops: [] });
byId("filter").oninput = show;

watch(["site"], () => update({ shown: null }));
watch(["site", "shown"], show);

function show() {
  const { demonstrations } = state.site;
  const wanted = folded(byId("filter").value);
  const matching = demonstrations.filter((each) =>
    folded(`${each.instruction} ${ends(each)}`).includes(wanted),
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

const ends = ({ route, stops }) => `${state.site.label(route[0])} → ${state.site.describeStops(stops)}`;

function row(demonstration) {
  const { instruction, route, key } = demonstration;
  const isShown = state.shown === demonstration;
  const toggle = () => {
    update({ shown: isShown ? null : demonstration });
    reveal(state.site.points(route));
  };
  const summary = item(instruction, ends(demonstration), toggle, { ariaPressed: isShown });
  if (demonstration.state in REMARKS)
    summary.append(element("small", { className: "doubt" }, REMARKS[demonstration.state]));
  const change = () => beginDraft({ ...demonstration, replaces: key });
  const forget = () => edit(`deleted “${instruction}”`, { edit: "forget", demonstration: key });
  return element(
    "li",
    {},
    summary,
    isShown && actions(button("Edit", change), button("Delete", forget, { className: "danger" })),
  );
}
