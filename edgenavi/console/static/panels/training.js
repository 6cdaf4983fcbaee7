// Starts training and follows it.

import { byId, fill, paragraph } from "../dom.js";
import { complain, confirmed, notify } from "../notices.js";
import { request } from "../server.js";
import { state, update, watch } from "../state.js";

let wasRunning = false;

byId("train").onclick = async () => {
  const warning = paragraph("The new planner will replace the present one, even if that came from a fleet.");
  if (state.trained && !(await confirmed("Train again?", warning, "Train"))) return;
  byId("train").disabled = true;
  await request("training/start", {}).then((training) => update({ training }), complain);
  byId("train").disabled = false;
};
byId("stop-training").onclick = () => request("training/stop", {}).catch(complain);

watch(["training", "trained"], () => {
  const { training, trained } = state;
  const [isRunning, hasFailed] = [training.phase === "running", training.phase === "failed"];
  if (wasRunning && training.phase === "done") notify("Training is finished.");
  if (wasRunning && hasFailed) notify("Training failed. “Teach” says why.", "failure");
  wasRunning = isRunning;
  const [title, text] = words(training, trained);
  fill(byId("training-title"), title);
  fill(Object.assign(byId("training-text"), { className: hasFailed ? "error" : "hint" }), text);
  Object.assign(byId("train"), { hidden: isRunning, textContent: trained ? "Train again" : "Train now" });
  byId("stop-training").hidden = byId("training-progress").hidden = !isRunning;
  if (training.epochs) byId("training-progress").value = training.epoch / training.epochs;
  else byId("training-progress").removeAttribute("value");
});

function words({ phase, epoch, epochs, reason }, trained) {
  const use = "Training helps it with other wordings like those you taught.";
  if (phase === "running")
    return ["Training…", `${epochs ? `Step ${epoch} of ${epochs}` : "Getting ready"}. You can go on asking.`];
  if (phase === "failed") return ["Training failed", reason];
  if (!trained) return ["Training is optional", `It plans with the base model. ${use}`];
  const when = new Date(trained * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return ["Training", `Last trained ${when}. ${use}`];
}
