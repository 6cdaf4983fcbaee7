// Says what each vehicle is doing, beneath whichever panel is open.

import { button, byId, element, paragraph, refill } from "../dom.js";
import { cancel, hasEnded, isHeldUp, pathOf, resumeJob } from "../jobs.js";
import { reveal } from "../map/camera.js";
import { sentence } from "../notices.js";
import { state, watch } from "../state.js";
import { timeOf, titleOf, troublesOf } from "./job-status.js";

const AT_REST = { offline: "is not connected", held: "cannot start", busy: "is busy", free: "is ready" };
const UNKNOWN = { title: "Not known", troubles: [], remarks: ["this page has lost touch with the console"] };
const UNDELIVERED =
  "the cancel has not reached the console, and this page keeps trying. To stop the vehicle now, use its own button";

watch(["site", "vehicles", "jobs", "offline", "cancels", "goAhead"], () => {
  byId("vehicles").hidden = !state.vehicles.length;
  refill(byId("vehicles"), state.vehicles.map(row));
});

function row(vehicle) {
  const { name, battery } = vehicle;
  const position = state.site.placeOf(vehicle);
  const job = state.jobs.find(({ id }) => id === vehicle.job);
  const path = pathOf(job, vehicle);
  const { title, remarks, troubles } = state.offline
    ? UNKNOWN
    : job && !hasEnded(job)
      ? onJob(vehicle, job)
      : atRest(vehicle);
  const isAsking = job && state.goAhead?.id === job.id && !state.goAhead.error;
  const show = () => position && reveal([{ ...position, floor: position.floor ?? state.floor }]);
  return element(
    "div",
    { className: "vehicle", key: name },
    element(
      "div",
      { className: "grow", role: "status" },
      element(
        "p",
        { className: "hint", key: "name" },
        button(name, show, { className: "link", title: "Show it on the map" }),
        battery !== null && !state.offline && ` · battery ${Math.round(battery)}%`,
      ),
      element("h2", {}, title),
      paragraph(said([state.cancels.get(path) === "unanswered" && UNDELIVERED, ...troubles]), "error"),
      paragraph(said(remarks), "hint"),
    ),
    element(
      "div",
      { className: "buttons", key: "buttons" },
      job?.can_resume &&
        !state.offline &&
        button("Go on", () => resumeJob(job), {
          className: "primary",
          key: `resume ${path}`,
          disabled: isAsking,
        }),
      (job || vehicle.state === "busy") &&
        button("Cancel job", () => cancel(path), { className: "danger solid", key: `cancel ${path}` }),
    ),
  );
}

// Returns the parts as sentences. One that another repeats is left out.
function said(parts) {
  const texts = [...new Set(parts.filter(Boolean))];
  const isRepeated = (text) => texts.some((other) => other !== text && other.includes(text));
  return texts
    .filter((text) => !isRepeated(text))
    .map(sentence)
    .join(" ");
}

function onJob(vehicle, job) {
  const isAtStop = job.state === "waiting" && ["stop", "pause"].includes(job.waits_for);
  const later = isAtStop ? job.stops : job.stops.slice(1);
  const hindrance = isHeldUp(vehicle) && vehicle.reason;
  return {
    title: titleOf(job),
    troubles: [refusalOf(job, hindrance), hindrance, ...troublesOf(job), ...errorsOf(vehicle)],
    remarks: [
      job.can_resume && !isAtStop && job.reason,
      job.detour && `the route has changed, since ${job.detour}`,
      later.length && `then to ${state.site.describeStops(later)}`,
    ],
  };
}

function refusalOf(job, hindrance) {
  const { id, error } = state.goAhead ?? {};
  if (id !== job.id || !error) return null;
  if (!error.status) return "“Go on” got no answer from the console, so press it again";
  return hindrance
    ? `“Go on” was refused, since ${hindrance}`
    : `“Go on” was refused. ${sentence(error.message)}`;
}

const errorsOf = ({ errors }) => errors.map((error) => `it reports ${error}`);

// A job that was cancelled in the queue was never the vehicle's.
function atRest(vehicle) {
  const wasTried = (job) => job.state === "failed" || (job.order_id && hasEnded(job));
  const [last] = state.jobs
    .filter((job) => job.vehicle === vehicle.name && wasTried(job))
    .sort((a, b) => b.ended - a.ended);
  const outcome = last
    ? [`its last job, at ${timeOf(last.ended)}: ${titleOf(last)}`, ...troublesOf(last)]
    : [];
  const hasFailed = last?.state === "failed";
  return {
    title: `The vehicle ${AT_REST[vehicle.state]}`,
    troubles: [vehicle.reason, ...errorsOf(vehicle), ...(hasFailed ? outcome : [])],
    remarks: hasFailed ? [] : outcome,
  };
}
