// Asks for a plan, and asks again whenever what the answer rested on has changed.

import { asSentenceField, byId, element, fill, onSubmit, refill } from "../dom.js";
import { reveal } from "../map/camera.js";
import { pinsOf } from "../map/overlay.js";
import { request } from "../server.js";
import { state, update, watch } from "../state.js";

const FACINGS = [
  "↑ up",
  "↗ up right",
  "→ right",
  "↘ down right",
  "↓ down",
  "↙ down left",
  "← left",
  "↖ up left",
];
const WILD_GUESS = 0.1; // Below this confidence, routes are shown only on request.
const EIGHTH = Math.PI / 4;

const [form, input] = [byId("ask-form"), byId("instruction")];
const [facing, vehicles] = [byId("heading"), byId("which-vehicle")];
let asked = null; // the newest question, with the grounds on which it was answered

export function chooseStart({ id }) {
  update({ start: { id, heading: facing.selectedIndex * EIGHTH } });
}

// Returns all that an answer rests on. A vehicle on a job is planned for from that job's end.
function grounds() {
  const { site, trained, start, vehicle } = state;
  const places = state.vehicles.map((each) => [each.state, each.job ?? each.waypoint]);
  return JSON.stringify([site.files, trained, start ?? [vehicle, places]]);
}

// An `earlier` answer is being brought up to date: the map stays put, and so does the reading that was chosen.
async function ask(instruction, earlier) {
  const { start: from, vehicle } = state;
  const question = (asked = { instruction, from, vehicle, grounds: grounds() });
  const body = from ? { instruction, start: from.id, heading: from.heading } : { instruction, vehicle };
  form.ariaBusy = true;
  const answer = await request("v1/plans", body, { seconds: 120 }).then(
    (plan) => answerOf(plan, earlier),
    (error) => ({ error: error.message, options: [], start: from?.id, heading: from?.heading }),
  );
  if (asked !== question) return;
  form.ariaBusy = false;
  if (earlier && !state.answer) return; // It has been sent meanwhile.
  update({ answer: { ...question, ...answer } });
  if (earlier?.from === from && earlier.vehicle === vehicle) return;
  // The floor that is shown has the goal, or else the first pin to choose from.
  const routes = state.site.points(answer.options.toReversed().flatMap(({ route }) => route));
  const pins = answer.chosen ? [] : pinsOf(answer).map(({ waypoint }) => waypoint);
  reveal([...routes, ...pins.slice(0, 1)]);
  byId("answer").scrollIntoView({ block: "nearest" });
}

function answerOf(plan, earlier) {
  const guesses = [plan, ...plan.alternatives].filter(({ stops }) => stops.length);
  const options = plan.sure || plan.confidence >= WILD_GUESS ? guesses : [];
  const wasPicked = earlier?.chosen && !(earlier.plan.sure && earlier.chosen === earlier.plan);
  const picked = wasPicked && options.find(({ stops }) => `${stops}` === `${earlier.chosen.stops}`);
  const chosen = picked || (plan.sure && plan.stops.length ? plan : null);
  const heading = (2.5 * Math.PI - plan.poses[0][3]) % (2 * Math.PI);
  return { start: plan.route[0], heading, plan, guesses, options, chosen };
}

fill(
  facing,
  FACINGS.map((name) => element("option", {}, `facing ${name}`)),
);
facing.onchange = () => chooseStart(state.start);
vehicles.onchange = () => update({ vehicle: vehicles.value || null });
byId("from-vehicle").onclick = () => update({ start: null });

onSubmit(form, () => ask(input.value));
asSentenceField(input);

watch(["site", "start", "vehicles"], () => {
  const { site, start } = state;
  const names = state.vehicles.map(({ name }) => name);
  if (!site.waypoints.length) return;
  if (start ? !site.byId.has(start.id) : !names.length) {
    const first = site.named[0] ?? site.waypoints[0];
    return update({ answer: null, start: names.length ? null : { id: first.id, heading: 0 } });
  }
  const option = (name) => element("option", { value: name, key: name }, name || "the nearest vehicle");
  refill(vehicles, ["", ...names].map(option));
  vehicles.hidden = Boolean(start) || names.length < 2;
  refill(byId("start"), start ? site.labelWithFloor(start.id) : names.length < 2 && "where the vehicle is");
  facing.hidden = !start;
  byId("from-vehicle").hidden = !start || !names.length;
  input.placeholder = `Go to ${site.named.at(-1)?.names[0] ?? "the kitchen"}`;
  byId("no-names").hidden = site.named.length > 0;
});

watch(["site", "start", "trained", "tab", "draft", "vehicle", "vehicles"], () => {
  const { answer, tab, draft } = state;
  if (answer && tab === "ask" && !draft && asked.grounds !== grounds()) ask(asked.instruction, answer);
});
