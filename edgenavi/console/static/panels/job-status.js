// Says in words how a job stands.

import { hasEnded, pathOf, vehicleNamed } from "../jobs.js";
import { distance } from "../map/floor.js";
import { state } from "../state.js";

const SAME_PLACE = 0.01; // metres
const WAITS = {
  door: "Waiting at a door",
  lift: "Waiting at a lift",
  dock: "Waiting at a dock",
  speed: "Waiting before a slow lane",
  map: "Waiting for a way to open",
};

export const timeOf = (seconds) => {
  const moment = new Date(1000 * seconds);
  const isToday = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString([], { timeStyle: "short", ...(isToday ? {} : { dateStyle: "medium" }) });
};

export function titleOf(job) {
  const [next, last] = [job.stops[0], job.visited.at(-1)].map((id) => state.site.labelWithFloor(id));
  if (job.state === "arrived")
    return hasGoalMoved(job) ? `Stopped where ${last} used to be` : `Arrived at ${last}`;
  if (hasEnded(job)) return job.state === "failed" ? "Failed" : "Cancelled";
  if (job.cancelling || state.cancels.has(pathOf(job))) return "Cancelling…";
  if (job.state === "unconfirmed") return "Needs your confirmation";
  if (job.state === "queued") return "Queued";
  const vehicle = vehicleNamed(job.vehicle);
  if (job.state === "waiting") return WAITS[job.waits_for] ?? `Waiting at ${last}`;
  if (!vehicle?.online) return `Out of touch on its way to ${next}`;
  return vehicle.state === "held" ? `Stopped on its way to ${next}` : `Driving to ${next}`;
}

function hasGoalMoved({ route, visited, warnings }) {
  const [end, goal] = [route.at(-1), state.site.byId.get(visited.at(-1))];
  return warnings.length > 0 && (!goal || (end && distance(end, goal) > SAME_PLACE));
}

// Returns what is wrong with the job, or was.
export function troublesOf(job) {
  const isUnheard = job.cancelling && !hasEnded(job) && !vehicleNamed(job.vehicle)?.online;
  return [
    !job.can_resume && job.state !== "queued" && job.state !== "cancelled" && job.reason,
    isUnheard && "it may drive on until then",
    ...job.warnings,
  ].filter(Boolean);
}
