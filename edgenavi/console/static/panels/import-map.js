// Imports a map: the first, or a newer one. What cannot be kept is listed before it goes.

import { change, report } from "../changes.js";
import { bullets, byId, count, element, fill, onDrop, onSubmit, paragraph } from "../dom.js";
import { fit } from "../map/camera.js";
import { shownFloor } from "../map/floor.js";
import { confirmed, fault } from "../notices.js";
import { state, update, watch } from "../state.js";

const [form, submit] = [byId("import-map"), byId("import-button")];

// A field that is left empty means what its placeholder shows.
watch(["site"], () => {
  const { scan, import_settings: last } = state.site;
  const [x, y] = last.inside ?? ["x", "y"];
  const { radius, spacing, vehicle_type, keepout } = last;
  for (const [name, value] of Object.entries({ radius, spacing, x, y, vehicle_type }))
    form.elements[name].placeholder = value ?? "";
  const zones = keepout ? `, and the keep-out zones of ${keepout}` : "";
  fill(
    byId("import-keeps"),
    `It keeps your names, your edits to the map, the last import’s settings${zones}.`,
  );
  for (const id of ["import-keeps", "reset-settings", "cancel-import"]) byId(id).hidden = !scan;
});

watch(["importing"], () => fill(byId("import-error")));
byId("cancel-import").onclick = () => update({ importing: null });
onDrop(form, byId("files"));

onSubmit(form, async () => {
  Object.assign(submit, { disabled: true, textContent: "Importing…" });
  fill(byId("import-error"));
  try {
    const outcome = await importAsking(new FormData(form));
    if (outcome) {
      form.reset();
      update({ importing: null, tab: "map" });
      fit(shownFloor().waypoints);
      report(`Imported ${count(state.site.waypoints.length, "waypoint")}`, outcome.notes);
    }
  } catch (error) {
    fill(byId("import-error"), fault(error));
    byId("import-error").scrollIntoView({ block: "center" });
  }
  Object.assign(submit, { disabled: false, textContent: "Import" });
});

// Gives the outcome, or nothing if the person would rather not lose what is listed.
async function importAsking(fields, version) {
  const outcome = await change("import", fields, { version, seconds: 600 });
  if (!outcome.question) return outcome;
  const { losses, is_another_building: isAnother } = outcome.question;
  const [shown, isSame] = [state.site.version, element("input", { type: "checkbox" })];
  const content = [
    isAnother &&
      paragraph(`This map does not look like ${state.site.scan}. Undo can bring the present one back.`),
    losses.length && [paragraph("These cannot be kept:"), bullets(losses, 200)],
    isAnother &&
      element("label", { className: "row" }, isSame, "It is the same building: keep what still fits"),
  ];
  const title = isAnother ? "Replace the site with another building?" : "Import it, and lose these?";
  if (!(await confirmed(title, content, "Import anyway", "danger solid"))) return null;
  fields.set(isSame.checked ? "keep_edits" : "confirmed", "true");
  return importAsking(fields, shown);
}
