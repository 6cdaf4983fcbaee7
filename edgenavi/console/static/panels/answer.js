// Shows a plan, or asks which of several was meant.

import { actions, button, byId, element, item, list, paragraph, refill } from "../dom.js";
import { sendJob, sendStop, vehicleNamed } from "../jobs.js";
import { reveal } from "../map/camera.js";
import { letter, pinsOf } from "../map/overlay.js";
import { sentence } from "../notices.js";
import { state, update, watch } from "../state.js";
import { beginDraft, teach } from "./draft.js";

const ACTIONS = { pick: "pick up", drop: "drop off" };

const percent = ({ confidence }) => `${Math.floor(100 * confidence)}%`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function chooseOption(option) {
  update({ answer: { ...state.answer, chosen: option } });
  const pin = pinsOf(state.answer).find((each) => each.option === option);
  reveal(state.site.points([...option.route, pin?.id]));
}

watch(["answer", "site"], () => refill(byId("answer"), state.answer && card(state.answer)));

function card(answer) {
  const { plan, options, chosen, error } = answer;
  if (error) return paragraph(sentence(state.site.withNames(error)), "error");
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
    startOfVehicle(answer),
    plan.from_correction && paragraph("You taught it these words.", "hint"),
    !plan.sure &&
      options.length &&
      !chosen &&
      paragraph("Choose a route here, or by its pin on the map.", "hint"),
    hasRoute ? stopsOf(answer) : options.length && choices(answer, options),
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

function startOfVehicle({ plan, start }) {
  const vehicle = vehicleNamed(plan.vehicle);
  if (!vehicle || !plan.stops.length || (state.vehicles.length === 1 && !vehicle.job)) return null;
  const when = vehicle.job ? "after its present job, from" : "from";
  return paragraph(`For ${vehicle.name}, ${when} ${state.site.labelWithFloor(start)}.`, "hint");
}

// A plan without a way names its ends by their ids. Any other quotes the person's words.
const reason = ({ reason, stops }) => (stops.length ? reason : state.site.withNames(reason));

function stopsOf({ instruction, start, heading, chosen: { route, stops, actions } }) {
  const { site } = state;
  const without = (n) => () =>
    beginDraft({ instruction, heading, route: [start], stops: stops.toSpliced(n, 1) });
  const row = (id, n) => [
    element("span", { className: "number" }, `${n + 1}`),
    element(
      "p",
      { className: "grow" },
      element("bdi", {}, site.label(id)),
      ACTIONS[actions?.[n]] && element("span", { className: "hint" }, ` · ${ACTIONS[actions[n]]}`),
    ),
    site.floorOf(id) &&
      button(site.floorOf(id), () => reveal(site.points([...route, id])), {
        className: "link",
        title: "Show this floor",
      }),
    stops.length > 1 &&
      button("✕", without(n), {
        className: "small",
        ariaLabel: `Correct it: leave out ${site.label(id)}`,
        title: "Correct it: leave out this stop",
      }),
  ];
  return [list(stops.map(row)), paragraph(`${site.metres(route)} in all`, "hint")];
}

function choices(answer, options) {
  const choice = (option) =>
    item(
      `${letter(answer.options.indexOf(option))}. ${state.site.describeStops(option.stops)}`,
      joined(state.site.metres(option.route), `${percent(option)} likely`),
      () => chooseOption(option),
      { ariaPressed: option === answer.chosen },
    );
  return list(options.map(choice));
}

function nextSteps(answer) {
  const { instruction, start, heading, vehicle, plan, guesses, options, chosen } = answer;
  const correct = () => beginDraft({ instruction, heading, route: [start], stops: [] });
  const showGuesses = button("See its guesses", () => update({ answer: { ...answer, options: guesses } }));
  const stopAll = vehicle || state.vehicles.length === 1 ? "Stop the vehicle" : "Stop all vehicles";
  const stop =
    plan.intent === "stop" &&
    state.vehicles.length &&
    button(stopAll, () => sendStop(answer), { className: "danger solid" });
  if (!chosen)
    return actions(
      stop,
      button("Show the right way", correct),
      guesses.length > options.length && showGuesses,
    );
  const confirm = () => teach({ instruction, heading, route: chosen.route, stops: chosen.stops });
  return actions(
    !answer.from && button("Send the vehicle…", () => sendJob(answer), { className: "primary" }),
    !(plan.from_correction && chosen === plan) &&
      button("That’s right", confirm, { title: "Remember this route" }),
    button("Show the right way", correct),
  );
}
