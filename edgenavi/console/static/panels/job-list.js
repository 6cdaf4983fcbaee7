// The "Jobs" panel: what is being driven, the queue, and the history.

import { actions, bullets, button, byId, element, item, list, paragraph, refill } from "../dom.js";
import { cancel, confirmJob, hasEnded, isRunning, pathOf } from "../jobs.js";
import { reveal } from "../map/camera.js";
import { sentence } from "../notices.js";
import { state, update, watch } from "../state.js";
import { timeOf, titleOf, troublesOf } from "./job-status.js";

watch(["vehicles", "jobs"], () => {
  const waiting = state.jobs.filter((job) => !hasEnded(job) && !isRunning(job)).length;
  byId("jobs-tab").hidden = !state.vehicles.length && !state.jobs.length;
  refill(byId("jobs-tab"), "Jobs", waiting && element("span", { className: "badge" }, `${waiting}`));
});

watch(["site", "tab", "vehicles", "jobs", "shownJob", "cancels", "offline"], () => {
  if (state.tab !== "jobs") return;
  const { jobs, jobsListed, offline } = state;
  const ended = jobs.filter(hasEnded);
  const groups = {
    "To confirm": jobs.filter((job) => job.state === "unconfirmed").reverse(),
    "Under way": jobs.filter(isRunning).reverse(),
    Queue: jobs.filter((job) => job.state === "queued").reverse(),
    History: ended,
  };
  const group = ([key, members]) =>
    members.length && [
      element("h3", { key }, key),
      element("ul", { className: "list stacked", key }, members.map(row)),
    ];
  const showMore = () => update({ jobsListed: 3 * jobsListed });
  byId("jobs").classList.toggle("stale", Boolean(offline));
  refill(
    byId("jobs"),
    !jobs.length && paragraph("None yet. Ask for a route, then send the vehicle.", "prompt"),
    Object.entries(groups).map(group),
    ended.length >= jobsListed && actions(button("Show older jobs", showMore)),
  );
});

function row(job) {
  const { id, instruction, vehicle, created, ended, route, events } = job;
  const isShown = state.shownJob === id;
  const toggle = () => {
    update({ shownJob: isShown ? null : id });
    reveal(state.site.onFloors(route));
  };
  const title = state.offline && !hasEnded(job) ? "Not known" : titleOf(job);
  const facts = [title, state.vehicles.length > 1 && vehicle, timeOf(ended ?? created)];
  const summary = item(instruction, facts.filter(Boolean).join(" · "), toggle, { ariaPressed: isShown });
  const remarks = job.state === "queued" ? [job.reason].filter(Boolean) : troublesOf(job);
  summary.append(...remarks.map((text) => element("small", { className: "doubt" }, sentence(text))));
  const stops = state.site.describeStops([...job.visited, ...job.stops]);
  return element(
    "li",
    { key: id },
    summary,
    isShown && [
      paragraph(`Job ${id}${stops && `, to ${stops}`}`, "hint"),
      bullets(
        events.map(({ at, text }) => `${timeOf(at)} ${sentence(text)}`),
        Infinity,
      ),
    ],
    job.state === "unconfirmed" && readings(job),
    !hasEnded(job) &&
      !isRunning(job) &&
      actions(button("Cancel this job", () => cancel(pathOf(job)), { className: "danger" })),
  );
}

function readings(job) {
  const all = job.plan.sure ? [job] : [job.plan, ...job.plan.alternatives];
  const choice = ({ stops }) =>
    item(`Send it to ${state.site.describeStops(stops)}…`, "", () => confirmJob(job, stops));
  return Object.assign(list(all.filter(({ stops }) => stops.length).map(choice)), { key: "readings" });
}
