// All that the page knows. Whatever shows a part of it watches that part.

export const state = {
  site: null, // a Site
  offline: null, // {heardAt, needsToken}, while the console does not answer
  trained: null, // when the bundle was written
  training: null,
  vehicles: [],
  jobs: [], // all that have not ended and the last that have, the newest first
  jobsListed: 20, // of those that have ended
  shownJob: null, // the id of the job that is open in the list
  cancels: new Map(), // "sent" or "unanswered", by the path of each that the console has yet to take
  goAhead: null, // {id, order, error} of a job, while "Go on" is unanswered or after it has failed
  tab: "ask",
  floor: "",
  importing: null, // "map" or "names", while that form is open
  newNames: null, // the preview of a spreadsheet of names
  start: null, // {id, heading}, or null for wherever the vehicle is
  vehicle: null, // the name of the one that questions are for, or null for the nearest
  answer: null,
  draft: null, // a route that is being taught
  meanings: {}, // what the planner makes of some demonstrations, by their keys
  shown: null, // the key of the demonstration that is open in the list
  selection: null, // {waypoint} or {lane: [a, b]}, by id
  tool: null, // what the next click on the map does: "add", "link" or "move"
  drag: null, // where the selected waypoint is being dragged
  hover: null,
};

const watchers = [];

export function watch(keys, action) {
  watchers.push({ keys, action });
}

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, action } of watchers) {
    // One that shows the site waits until there is one.
    if (keys.some((key) => changed.includes(key)) && (state.site || !keys.includes("site"))) action();
  }
}

// A draft waits while its author looks at the map's panel or the jobs.
export const isDrafting = () => Boolean(state.draft) && ["ask", "teach"].includes(state.tab);
