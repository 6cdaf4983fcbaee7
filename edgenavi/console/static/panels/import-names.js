// Imports names from a spreadsheet, once the person has seen what goes where.

import { edit } from "../changes.js";
import { bullets, byId, count, element, fill, item, list, onDrop, onSubmit, paragraph } from "../dom.js";
import { reveal } from "../map/camera.js";
import { fault, sentence } from "../notices.js";
import { request } from "../server.js";
import { state, update, watch } from "../state.js";

const MOST_LISTED = 500;

const [form, input, submit] = [byId("import-names"), byId("names-file"), byId("add-names")];
let newest = null; // the request whose answer is awaited

const nameCount = (placements) => count(placements.flatMap(({ names }) => names).length, "name");

async function preview() {
  const { version } = state.site;
  update({ newNames: null });
  const asked = (newest = input.files.length && request("names", new FormData(form), { seconds: 120 }));
  if (!asked) return;
  const { placements = [], notes = [], error } = await asked.catch((error) => ({ error }));
  if (asked !== newest) return;
  const [placed, left] = [true, false].map((has) =>
    placements.filter(({ waypoint }) => Boolean(waypoint) === has),
  );
  update({ newNames: { version, placed, left, notes, error } });
}

input.onchange = preview;
onDrop(form, input);
byId("cancel-names").onclick = () => update({ importing: null });

watch(["importing"], () => {
  form.reset();
  preview();
});
watch(["site"], () => state.importing === "names" && preview());

onSubmit(form, async () => {
  const { version, placed, left } = state.newNames;
  const rest = left.length ? `, and left out ${count(left.length, "row")}` : "";
  const label = `added ${nameCount(placed)} from ${input.files[0].name}${rest}`;
  if (await edit(label, { edit: "names", placements: placed }, version)) update({ importing: null });
});

watch(["site", "newNames"], () => {
  const { placed = [], left = [], notes = [], error } = state.newNames ?? {};
  const cause = ({ row, names, reason }) =>
    `Row ${row}${names.length ? `, ${names.join(", ")}` : ""}: ${reason}`;
  fill(
    byId("names-preview"),
    error && paragraph(fault(error), "error"),
    left.length && [
      element("h3", { className: "error" }, `${count(left.length, "row")} will be left out`),
      bullets(left.map(cause), MOST_LISTED),
    ],
    notes.map((note) => paragraph(sentence(note), "prompt")),
    placed.length && [element("h3", {}, "What goes where"), list(placed.slice(0, MOST_LISTED).map(row))],
    placed.length > MOST_LISTED &&
      paragraph(`And ${count(placed.length - MOST_LISTED, "row")} more.`, "hint"),
  );
  byId("names-help").hidden = placed.length > 0;
  Object.assign(submit, {
    disabled: !placed.length,
    textContent: placed.length ? `Add ${nameCount(placed)}` : "Add names",
  });
});

function row({ names, waypoint, metres }) {
  const { site } = state;
  const where = `To ${site.labelWithFloor(waypoint)}${metres === null ? "" : `, ${metres.toFixed(1)} m from its position`}`;
  return item(names.join(", "), where, () => {
    reveal(site.points([waypoint]));
    update({ hover: site.byId.get(waypoint) });
  });
}
