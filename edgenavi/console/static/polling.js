// Asks the server what is new, and notices when it stops answering.

import { reloadSite } from "./changes.js";
import { request, setServerClock } from "./server.js";
import { state, update } from "./state.js";

const POLL_MS = 1000;
const POLL_VEHICLES_MS = 350;
const PATIENCE = { seconds: 4 };

const get = (path) => request(path, null, PATIENCE);

let heardAt = null;
let isSiteCurrent = false; // A server that was restarted has the same files, but nothing to undo.

export async function poll() {
  try {
    const limit = state.tab === "jobs" ? state.jobsListed : 2 * state.vehicles.length + 1;
    const answers = await Promise.all([
      get("status").then(({ clock, ...status }) => (setServerClock(clock), status)),
      get("v1/vehicles"),
      get(`v1/jobs?limit=${limit}`),
    ]);
    const { version, ...news } = Object.assign(...answers);
    heardAt = new Date();
    const differs = ([key, value]) => JSON.stringify(value) !== JSON.stringify(state[key]);
    update({ ...Object.fromEntries(Object.entries(news).filter(differs)), offline: null });
    // A large site takes long to load, and must not hold up the news of a vehicle.
    if (!isSiteCurrent || version !== state.site.version)
      reloadSite().then((isLoaded) => (isSiteCurrent ||= isLoaded), console.warn);
  } catch (error) {
    isSiteCurrent = false;
    const needsToken = error.status === 401;
    if (state.offline?.needsToken !== needsToken) update({ offline: { heardAt, needsToken } });
  }
  setTimeout(poll, state.vehicles.length ? POLL_VEHICLES_MS : POLL_MS);
}
