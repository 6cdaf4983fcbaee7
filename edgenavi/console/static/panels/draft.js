// A route that someone clicks together. It takes the shortest way from each click to the next.

import { edit } from "../changes.js";
import { asSentenceField, button, byId, element, fill, onSubmit } from "../dom.js";
import { complain, sentence } from "../notices.js";
import { request } from "../server.js";
import { state, update, watch } from "../state.js";

const input = byId("draft-instruction");
let routing = Promise.resolve(); // Clicks take effect in their order, however quick.

export function teach(lesson) {
  return edit(`taught “${lesson.instruction.trim()}”`, { edit: "teach", ...lesson });
}

// Takes a demonstration, or a route that is its start alone with the stops to begin with.
export function beginDraft(taught) {
  const { instruction, heading, route, intent = "go", state: fate = "taught" } = taught;
  const stops = intent === "go" ? taught.stops : [];
  const past = taught.past?.length ? taught.past : stops.length === 1 ? [turnsOf(route)] : [];
  const leg = (stop, n) => [...(past[n] ?? []).map((id) => ({ id })), { id: stop, halts: true }];
  const points = [...route.slice(0, 1).map((id) => ({ id })), ...stops.flatMap(leg)];
  input.value = instruction;
  update({ draft: { taught, heading, intent, points, route, ...legsOf(points) } });
  if (fate === "aside" || (stops.length && !taught.replaces)) changePoints((same) => same, true);
}

export function extendDraft({ id }) {
  // A second click on the start makes it the goal: from anywhere else, the robot then comes here.
  changePoints((points) => (points.length > 1 && points.at(-1).id === id ? points : [...points, { id }]));
}

const turnsOf = (route) => route.filter((_, n) => n && route[n - 1] === route[n + 1]);

// Returns the stops, and for each the places that the route goes past before it.
function legsOf(points) {
  const [stops, past] = [[], []];
  for (const [n, { id, halts }] of points.entries()) {
    if (!n) continue;
    if (past.length === stops.length) past.push([]);
    (halts || n === points.length - 1 ? stops : past.at(-1)).push(id);
  }
  return { stops, past };
}

function changePoints(changed, needsWay = false) {
  routing = routing
    .then(async () => {
      const { draft } = state;
      if (!draft) return;
      const points = changed(draft.points);
      const way = needsWay || points.length !== draft.points.length ? await wayThrough(points) : {};
      const intent = points.length > 1 ? "go" : draft.intent;
      if (state.draft === draft) update({ draft: { ...draft, points, intent, ...legsOf(points), ...way } });
    })
    .catch(complain);
}

async function wayThrough(points) {
  const through = points.map(({ id }) => id);
  if (through.length < 2) return { route: through, fault: "" };
  try {
    return { ...(await request("way", { through })), fault: "" };
  } catch (error) {
    if (!error.status) throw error;
    return { route: through.slice(0, 1), fault: error.message };
  }
}

asSentenceField(input);
byId("cancel-draft").onclick = () => update({ draft: null });
byId("stays").onchange = ({ target }) =>
  update({ draft: { ...state.draft, intent: target.checked ? "none" : "go" } });

onSubmit(byId("draft"), async () => {
  await routing;
  if (!state.draft || byId("save-draft").disabled) return;
  const { taught, heading, intent, route, stops, past } = state.draft;
  const lesson = {
    ...(intent === "go" ? { stops, past } : { stops: route, intent }),
    instruction: input.value,
    heading,
    route,
    replaces: taught.replaces,
    avoid: taught.avoid?.filter((id) => !route.includes(id)),
    actions: `${stops}` === `${taught.stops}` ? taught.actions : [],
  };
  if (await teach(lesson)) update({ draft: null, shown: null });
});

// The map can be edited while a draft waits.
watch(["site"], () => {
  const { route = [], fault } = state.draft ?? {};
  if (fault || route.some((id, n) => n && !state.site.isOpen(route[n - 1], id)))
    changePoints((same) => same, true);
});

watch(["draft", "site"], () => {
  if (!state.draft) return;
  const { points, intent, fault } = state.draft;
  fill(
    Object.assign(byId("draft-hint"), { className: fault ? "prompt error" : "prompt" }),
    hint(state.draft),
  );
  fill(byId("draft-points"), points.map(pointRow));
  Object.assign(byId("stays"), { checked: intent !== "go" }).parentElement.hidden = points.length !== 1;
  byId("save-draft").disabled = Boolean(fault) || points.length < (intent === "go" ? 2 : 1);
});

function hint({ points, intent, stops, fault }) {
  if (fault) return sentence(state.site.withNames(fault));
  if (!points.length) return "Click where the robot starts.";
  if (intent !== "go") return "On hearing these words, the robot stays where it is.";
  if (!stops.length) return "Click where it should go. For a certain way, click places along it in turn.";
  if (stops.length > 1 && stops.at(-1) === points[0].id)
    return "This is a round trip. From another start it returns there, unless the words name where it ends.";
  return "Click again to go further, or save the route.";
}

function pointRow(point, number, points) {
  const [label, isLast] = [state.site.labelWithFloor(point.id), number === points.length - 1];
  const isStop = (each, n) => n && (each.halts || n === points.length - 1);
  const stopNumber =
    isStop(point, number) && `${points.filter((each, n) => n <= number && isStop(each, n)).length}`;
  const toggle = () =>
    changePoints((all) => all.map((each) => (each === point ? { ...each, halts: !each.halts } : each)));
  const halts = element("input", { type: "checkbox", checked: point.halts, onchange: toggle });
  const remove = () => changePoints((all) => all.filter((each) => each !== point));
  return element(
    "li",
    {},
    element("span", { className: stopNumber ? "number" : "number hollow" }, stopNumber),
    element(
      "p",
      { className: "grow" },
      `${number ? (stopNumber ? "To" : "Past") : "From"} `,
      element("bdi", {}, label),
    ),
    number && !isLast && element("label", { className: "row hint" }, halts, "Stop here"),
    button("✕", remove, { className: "small", ariaLabel: `Leave out ${label}` }),
  );
}
