// Asks for a plan, and asks again whenever what the answer rested on has changed.

import { byId, element, fill, onSubmit } from "../dom.js";
import { reveal } from "../map/camera.js";
import { complain } from "../notices.js";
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

const [form, input, facing] = [byId("ask-form"), byId("instruction"), byId("heading")];
let asked = null; // the newest question, with the version and the bundle that it was put to

export function chooseStart({ id }) {
  update({ start: { id, heading: facing.selectedIndex * EIGHTH } });
}

async function ask(instruction) {
  const question = (asked = {
    instruction,
    from: state.start,
    version: state.site.version,
    trained: state.trained,
  });
  Object.assign(byId("ask-button"), { textContent: "…" });
  try {
    const { id: start, heading } = question.from ?? (await request("vehicle/location"));
    const plan = await request("plan", { instruction, start, heading });
    if (asked !== question) return;
    const guesses = [plan, ...plan.alternatives].filter(({ stops }) => stops.length);
    const options = plan.sure || plan.confidence >= WILD_GUESS ? guesses : [];
    const chosen = plan.sure && plan.stops.length ? plan : null;
    update({
      answer: { ...question, start, heading, plan, guesses, options, chosen },
    });
    reveal(state.site.points([...options].reverse().flatMap(({ route }) => route)));
    byId("answer").scrollIntoView({ block: "nearest" });
  } catch (error) {
    if (asked !== question) return;
    update({ answer: null });
    complain(error);
  }
  byId("ask-button").textContent = "Ask";
}

fill(
  facing,
  FACINGS.map((name) => element("option", {}, `facing ${name}`)),
);
facing.onchange = () => chooseStart(state.start);
byId("from-vehicle").onclick = () => update({ start: null });

onSubmit(form, () => ask(input.value));
input.onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};

watch(["site", "start"], () => {
  const { site, start, vehicle } = state;
  if (!site.waypoints.length) return;
  if (start ? !site.byId.has(start.id) : !vehicle) {
    const first = site.named[0] ?? site.waypoints[0];
    return update({ answer: null, start: vehicle ? null : { id: first.id, heading: 0 } });
  }
  fill(byId("start"), start ? site.label(start.id) : "where the vehicle is");
  facing.hidden = !start;
  byId("from-vehicle").hidden = !start || !vehicle;
  input.placeholder = `Go to ${site.named.at(-1)?.names[0] ?? "the kitchen"}`;
});

watch(["site", "start", "trained", "tab", "draft"], () => {
  const { site, start, trained, answer, tab, draft } = state;
  if (!answer || tab !== "ask" || draft) return;
  if (asked.from !== start || asked.version !== site.version || asked.trained !== trained)
    ask(asked.instruction);
});

watch(["site", "trained"], () => (byId("ask-button").disabled = !state.trained));
