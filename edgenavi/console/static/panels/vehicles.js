// Says what each vehicle is doing, beneath whichever panel is open.

import { button, byId, element, paragraph, refill } from "../dom.js";
import { cancel, hasEnded, pathOf, resumeJob } from "../jobs.js";
import { reveal } from "../map/camera.js";
import { sentence } from "../notices.js";
import { state, watch } from "../state.js";
import { timeOf, titleOf, troublesOf } from "./job-status.js";

const AT_REST = { offline: "is not connected", held: "cannot start", busy: "is busy", free: "is ready" };
const UNDELIVERED =
  "the cancel has not reached the console, and this page keeps trying. To stop the vehicle now, use its own button";

watch(["site", "vehicles", "jobs", "offline", "cancels", "refusal"], () => {
  byId("vehicles").hidden = !state.vehicles.length;
  refill(byId("vehicles"), state.vehicles.map(row));
});

function row(vehicle) {
  const { name, battery } = vehicle;
  const position = state.site.placeOf(vehicle);
  const job = state.jobs.find(({ id }) => id === vehicle.job);
  const path = pathOf(job, vehicle);
  const { title, remarks, troubles } = state.offline
    ? unknown(path)
    : job && !hasEnded(job)
      ? onJob(vehicle, job)
      : atRest(vehicle);
  const said = (parts) => [...new Set(parts.filter(Boolean).map(sentence))].join(" ");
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
      paragraph(said(troubles), "error"),
      paragraph(said(remarks), "hint"),
    ),
    element(
      "div",
      { className: "buttons", key: "buttons" },
      job?.can_resume &&
        !state.offline &&
        button("Go on", () => resumeJob(job), { className: "primary", key: `resume ${path}` }),
      (job || vehicle.state === "busy") &&
        button("Cancel job", () => cancel(path), { className: "danger solid", key: `cancel ${path}` }),
    ),
  );
}

const unknown = (path) => ({
  title: "Not known",
  troubles: [state.cancels.includes(path) && UNDELIVERED],
  remarks: ["this page has lost touch with the console"],
});

function onJob(vehicle, job) {
  const { site, refusal } = state;
  const isAtStop = job.state === "waiting" && ["stop", "pause"].includes(job.waits_for);
  const later = isAtStop ? job.stops : job.stops.slice(1);
  const refused = refusal?.vehicle === vehicle.name && `“Go on” was refused: ${refusal.text}`;
  const hindrance = ["offline", "held"].includes(vehicle.state) && vehicle.reason;
  return {
    title: titleOf(job),
    troubles: [refused || hindrance, ...troublesOf(job), ...vehicle.errors],
    remarks: [
      job.can_resume && !isAtStop && job.reason,
      job.detour && `the route has changed, since ${job.detour}`,
      later.length && `then to ${site.describeStops(later)}`,
    ],
  };
}

function atRest(vehicle) {
  const last = state.jobs.find((job) => job.vehicle === vehicle.name && job.order_id && hasEnded(job));
  return {
    title: `The vehicle ${AT_REST[vehicle.state]}`,
    troubles: [vehicle.reason, ...vehicle.errors],
    remarks: last ? [`its last job, at ${timeOf(last.ended)}: ${titleOf(last)}`, ...troublesOf(last)] : [],
  };
}
