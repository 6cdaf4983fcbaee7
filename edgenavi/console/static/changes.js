// Changes the site, and keeps the page's copy of it in step with the server's.

import { complain, notify, sentence } from "./notices.js";
import { request } from "./server.js";
import { Site } from "./site.js";
import { state, update } from "./state.js";

let changing = Promise.resolve(); // This page's changes go one at a time, each on the version before it.
let unanswered = 0;
let changes = 0;
let isLoading = false;
const edits = new Map(); // those under way, by their JSON

// Changes the site as this page last showed it, or at the `version` given. Gives the outcome.
export function change(path, body, { version, seconds } = {}) {
  unanswered += 1;
  changes += 1;
  const done = changing.then(async () => {
    try {
      const { outcome, site } = await request(path, body, {
        version: version ?? state.site.version,
        seconds,
      });
      update({ site: new Site(site) });
      return outcome;
    } catch (error) {
      if (error.status) update({ site: new Site(await request("site")) });
      throw error;
    } finally {
      unanswered -= 1;
    }
  });
  changing = done.catch(() => {});
  return done;
}

export function report(text, notes) {
  notify([text, ...notes].map(sentence).join("\n"), notes.length ? "warning" : "");
}

// `label` says what was done, in the past tense. Gives the outcome, or nothing if it failed.
// An edit that is asked for again while it is under way is made once.
export function edit(label, fields, version) {
  const key = JSON.stringify(fields);
  if (!edits.has(key)) {
    const done = change("edit", { label: [...label].slice(0, 200).join(""), ...fields }, { version });
    const reported = done.then((outcome) => (report(label, outcome.notes), outcome), complain);
    edits.set(
      key,
      reported.finally(() => edits.delete(key)),
    );
  }
  return edits.get(key);
}

// Loads the site again, unless this page is changing it. Returns whether it did.
export async function reloadSite() {
  const changesBefore = changes;
  const isIdle = () => !unanswered && changes === changesBefore && !state.drag;
  if (isLoading || !isIdle()) return false;
  isLoading = true;
  const site = new Site(await request("site").finally(() => (isLoading = false)));
  if (!isIdle()) return false;
  const isNews = state.site && state.site.files !== site.files && !site.lost.length;
  update({ site });
  if (isNews) notify("The site was changed in another tab or program. You now see the new version.");
  return true;
}
