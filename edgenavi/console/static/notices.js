// Messages, and questions that need a yes.

import { actions, button, byId, element, fill, paragraph } from "./dom.js";
import { state, watch } from "./state.js";

const SECONDS_SHOWN = 4;

// A first word such as "acme/0001" is a name, and keeps its spelling.
export const sentence = (text) =>
  text.replace(/^\p{Ll}(?=\p{L}*([ ,:;]|$))/u, (first) => first.toUpperCase()) +
  (/[.?!]”?$/.test(text) ? "" : ".");

// An error that begins with a file's name keeps that as it is spelt.
export const fault = ({ message }) => (/^[^:]+\.\w+(: | needs)/.test(message) ? message : sentence(message));

const clear = () => fill(byId("notices"));

// A notice speaks of one moment. A "warning" or a "failure" stays for as long as that lasts: until the person
// does something else, the site changes, or the console is heard again.
export function notify(text, kind = "") {
  const dismiss = button("✕", clear, { className: "small", ariaLabel: "Dismiss" });
  const notice = element("div", { className: `notice ${kind}` }, paragraph(text), dismiss);
  fill(byId("notices"), notice);
  if (!kind) setTimeout(() => notice.remove(), SECONDS_SHOWN * 1000);
}

export function complain(error) {
  notify(sentence(error.message), "failure");
}

watch(["site", "tab"], clear);
watch(["importing"], () => state.importing && clear());
watch(["offline"], () => state.offline || clear());

export function confirmed(title, content, verb, className = "primary") {
  const dialog = byId("dialog");
  if (dialog.open) return Promise.resolve(false);
  const no = button("Not now", () => dialog.close(), { autofocus: true });
  const yes = button(verb, () => dialog.close("yes"), { className });
  const body = element("div", { className: "content" }, content);
  fill(dialog, element("form", {}, element("h2", { id: "dialog-title" }, title), body, actions(no, yes)));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
