// The banners above the workspace, each of which stays for as long as it is true.

import { change, report } from "../changes.js";
import { bullets, byId, fill, onSubmit, paragraph } from "../dom.js";
import { complain } from "../notices.js";
import { state, watch } from "../state.js";

watch(["offline"], () => {
  const { heardAt, needsToken } = state.offline ?? {};
  byId("offline").hidden = !state.offline || needsToken;
  byId("token-form").hidden = !needsToken;
  fill(byId("heard-at"), heardAt && `What you see is from ${heardAt.toLocaleTimeString()}.`);
});

// The console answers its printed address with a cookie, which the next poll then carries.
onSubmit(byId("token-form"), async () => {
  const text = byId("token").value.trim();
  const token = URL.canParse(text) ? new URL(text).searchParams.get("token") : text;
  const response = await fetch(`/?${new URLSearchParams({ token })}`).catch(() => null);
  fill(byId("token-error"), !response?.ok && "The console did not take that token.");
  if (response?.ok) byId("token-form").reset();
});

watch(["site"], () => {
  const { problems, lost } = state.site;
  byId("problems").hidden = !problems.length;
  fill(byId("problems"), paragraph(["A file of this site needs mending:", ...problems].join("\n")));
  byId("lost").hidden = !lost.length;
  fill(byId("lost-edits"), bullets(lost, 100));
});

byId("restore").onclick = () =>
  change("lost/restore", {}).then(({ notes }) => report("put back the lost edits", notes), complain);
byId("give-up").onclick = () => change("lost/give-up", {}).catch(complain);
