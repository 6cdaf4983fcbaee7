// What people do with jobs: send, confirm, let go on and cancel them.

import { element, paragraph } from "./dom.js";
import { complain, confirmed, notify, sentence } from "./notices.js";
import { newId, request } from "./server.js";
import { state, update, watch } from "./state.js";

const PATIENCE = { seconds: 4 };
const AT_ONCE = { arrival: 4, seconds: 12 }; // The console may plan, or ask the vehicle, before it answers.
const EVEN_IF_LATE = { arrival: Infinity };
const RETRY_MS = 500;

export const hasEnded = (job) => ["arrived", "cancelled", "failed"].includes(job.state);
export const isRunning = (job) => ["driving", "waiting"].includes(job.state);
export const isHeldUp = (vehicle) => ["offline", "held"].includes(vehicle.state);
export const vehicleNamed = (name) => state.vehicles.find((vehicle) => vehicle.name === name);

// A job whose request went unanswered. It may have arrived, so it is sent again under the same key.
let unanswered = null;

watch(["jobs"], () => {
  if (state.jobs.some(({ key }) => key === unanswered?.key)) unanswered = null;
});

export async function sendJob({ instruction, plan, chosen: { route, stops }, vehicle }) {
  const wait = element("input", { type: "checkbox" });
  const details = [
    paragraph(`About ${state.site.metres(route)}. The route is planned again as it sets off.`, "hint"),
    !plan.sure && paragraph("The instruction was not clear, so check that this is what you meant.", "error"),
    stops.length > 1 && element("label", { className: "row" }, wait, "Wait for me at each stop"),
  ];
  if (!(await confirmedToDrive({ instruction, stops, vehicle }, details))) return;
  if (await submit({ instruction, stops, vehicle, wait: wait.checked })) update({ answer: null });
}

// Sends words that mean "stop". They cancel what is being driven, and hold the queue.
export async function sendStop({ instruction, vehicle }) {
  if (await submit({ instruction, vehicle }, EVEN_IF_LATE)) update({ answer: null });
}

export async function confirmJob({ id, instruction, vehicle }, stops) {
  if (await confirmedToDrive({ instruction, stops, vehicle }))
    await request(`v1/jobs/${id}/confirm`, { stops }, AT_ONCE).catch(complain);
}

function confirmedToDrive({ instruction, stops, vehicle }, details) {
  const { site, vehicles } = state;
  const candidates = vehicles.filter(({ name }) => !vehicle || name === vehicle);
  const mustWait = !candidates.some((each) => each.state === "free" && !each.job);
  const who = vehicles.length === 1 ? "The vehicle" : (vehicle ?? "The nearest free vehicle");
  const hindrance =
    (candidates.length === 1 && !candidates[0].job && candidates[0].reason) ||
    "no vehicle is free for it now";
  const content = [
    paragraph(`“${instruction.trim()}”`, "quiet"),
    paragraph(`${who} will drive to ${site.describeStops(stops)}.`),
    mustWait && paragraph(`${sentence(hindrance)} The job will wait, and then start by itself.`, "prompt"),
    details,
  ];
  return mustWait
    ? confirmed("Queue this job?", content, "Queue")
    : confirmed("Send the vehicle?", content, "Send");
}

async function submit(fields, options) {
  const text = JSON.stringify(fields);
  const { key } = (unanswered = unanswered?.text === text ? unanswered : { text, key: newId() });
  try {
    const job = await request("v1/jobs", { ...fields, key }, { ...AT_ONCE, ...options });
    unanswered = null;
    if (job.state === "failed") notify(sentence(`it was not sent: ${job.reason}`), "failure");
    return job.state !== "failed";
  } catch (error) {
    if (error.status) complain(error);
    else
      notify("The console did not answer. If the job does not show under “Jobs”, send it again.", "failure");
  }
}

export async function resumeJob({ id, order_id: order }) {
  const goAhead = { id, order };
  update({ goAhead });
  const error = await request(`v1/jobs/${id}/resume`, {}, AT_ONCE).then(
    () => null,
    (error) => error,
  );
  if (state.goAhead === goAhead) update({ goAhead: error && { ...goAhead, error } });
}

// A refusal is shown until the job has gone on, or its vehicle is no longer held up.
let heldUp = [];

watch(["vehicles", "jobs"], () => {
  const { goAhead, jobs, vehicles } = state;
  const before = heldUp;
  heldUp = vehicles.filter(isHeldUp).map(({ job }) => job);
  if (!goAhead?.error) return;
  const job = jobs.find(({ id }) => id === goAhead.id);
  const isFreed = before.includes(goAhead.id) && !heldUp.includes(goAhead.id);
  if (isFreed || job?.order_id !== goAhead.order) update({ goAhead: null });
});

// The path under which a job, or else a vehicle's foreign order, is cancelled.
export const pathOf = (job, vehicle) =>
  job ? `jobs/${job.id}` : `vehicles/${vehicle.name.split("/").map(encodeURIComponent).join("/")}`;

// A cancel is repeated until the console has taken it.
export async function cancel(path) {
  if (state.cancels.has(path)) return;
  const mark = (standing) => update({ cancels: new Map(state.cancels).set(path, standing) });
  mark("sent");
  for (;;) {
    try {
      await request(`v1/${path}/cancel`, {}, { ...PATIENCE, ...EVEN_IF_LATE });
      break;
    } catch (error) {
      if (error.status < 500 && error.status !== 401) {
        complain(error);
        break;
      }
      mark("unanswered");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  update({ cancels: new Map([...state.cancels].filter(([each]) => each !== path)) });
}

addEventListener("beforeunload", (event) => state.cancels.size && event.preventDefault());
