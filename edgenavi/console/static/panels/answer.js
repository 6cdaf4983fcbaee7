// Shows a plan, or asks which of several was meant.

import { actions, button, byId, element, fill, item, list, paragraph } from "../dom.js";
import { reveal } from "../map/camera.js";
import { letter } from "../map/overlay.js";
import { sentence } from "../notices.js";
import { state, update, watch } from "../state.js";
import { beginDraft, teach } from "./draft.js";
import { sendVehicle } from "./vehicle.js";

const percent = ({ confidence }) => `${Math.floor(100 * confidence)}%`;

watch(["answer", "site"], () => fill(byId("answer"), state.answer && card(state.answer)));

function card(answer) {
  const { plan, options, chosen } = answer;
  const badge = element(
    "span",
    { className: "badge" },
    `${plan.sure ? "Sure" : "Not sure"} · ${percent(plan)}`,
  );
  const hasRoute = plan.sure && plan.intent === "go";
  const others = options.filter((option) => option !== chosen);
  return element(
    "div",
    { className: plan.sure ? "card" : "card unsure" },
    element("div", { className: "row" }, element("h2", { className: "grow" }, title(answer)), badge),
    plan.reason && paragraph(sentence(reason(plan))),
    plan.from_correction && paragraph("You taught it these words.", "hint"),
    hasRoute ? stopsOf(chosen) : options.length && choices(answer, options),
    nextSteps(answer),
    plan.sure && others.length && [paragraph("Or did you mean", "hint"), choices(answer, others)],
  );
}

function title({ plan, options }) {
  if (plan.sure && plan.intent !== "go") return "The robot would not move";
  if (plan.sure) return "Here is the route";
  if (options.length) return options.length > 1 ? "Which did you mean?" : "Did you mean this?";
  return plan.stops.length ? "It can only guess" : "It found no route";
}

// A plan without a way names its ends by their ids.
function reason({ reason, stops }) {
  const named = (quoted, id) => (state.site.byId.has(id) ? state.site.label(id) : quoted);
  return stops.length ? reason : reason.replace(/'([^']+)'/g, named);
}

function stopsOf({ route, stops }) {
  const row = (id, n) => [
    element("span", { className: "number" }, `${n + 1}`),
    element("bdi", {}, state.site.label(id)),
  ];
  return [list(stops.map(row)), paragraph(`${state.site.metres(route)} in all`, "hint")];
}

function choices(answer, options) {
  const choice = (option) => {
    const title = `${letter(answer.options.indexOf(option))}. ${state.site.describeStops(option.stops)}`;
    const floor = state.site.floors.length > 1 && state.site.byId.get(option.stops.at(-1))?.floor;
    const detail = [floor, state.site.metres(option.route), `${percent(option)} likely`]
      .filter(Boolean)
      .join(" · ");
    const choose = () => {
      update({ answer: { ...answer, chosen: option } });
      reveal(state.site.points(option.route));
    };
    return item(title, detail, choose, { ariaPressed: option === answer.chosen });
  };
  return list(options.map(choice));
}

function nextSteps(answer) {
  const { instruction, start, heading, guesses, options, chosen } = answer;
  const correct = () => beginDraft({ instruction, heading, route: [start], stops: [] });
  const showGuesses = button("See its guesses", () => update({ answer: { ...answer, options: guesses } }));
  if (!chosen)
    return actions(button("Show the right way", correct), guesses.length > options.length && showGuesses);
  return actions(
    state.vehicle &&
      !answer.from &&
      button("Send the vehicle…", () => sendVehicle(answer), { className: "primary" }),
    button("That’s right", () => teach({ instruction, heading, ...chosen }), {
      title: "Remember this route",
    }),
    button("Show the right way", correct),
  );
}
