// Builds elements. Text only ever becomes a text node, so users' names stay text.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
}

// Fills it too, but keeps the elements that stay, so that a press on one outlasts the news of a poll.
// An element with another `key` is another element.
export function refill(parent, ...children) {
  const held = [...parent.childNodes];
  const wanted = present(children).map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const place = held.findIndex((node) => node.nodeName === fresh.nodeName && node.key === fresh.key);
    return place < 0 ? fresh : copy(fresh, ...held.splice(place, 1));
  });
  for (const node of held) node.remove();
  for (const [n, node] of wanted.entries()) {
    if (parent.childNodes[n] !== node) parent.insertBefore(node, parent.childNodes[n] ?? null);
  }
}

function copy(from, to) {
  if (from instanceof Text) return to.data === from.data ? to : Object.assign(to, { data: from.data });
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) to.setAttribute(name, value);
  to.onclick = from.onclick;
  refill(to, [...from.childNodes]);
  return to;
}

export const button = (content, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, content);

export const paragraph = (text, className = "") => element("p", { className }, text);

export const actions = (...buttons) => element("div", { className: "actions" }, buttons);

export const list = (rows) =>
  element(
    "ul",
    { className: "list" },
    rows.map((row) => element("li", {}, row)),
  );

export const item = (title, detail, onclick, properties) =>
  button([element("bdi", {}, title), detail && element("small", {}, detail)], onclick, {
    className: "item",
    ...properties,
  });

export const bullets = (texts, most = 20) =>
  element(
    "ul",
    { className: "bullets" },
    texts.slice(0, most).map((text) => element("li", {}, text)),
    texts.length > most && element("li", {}, `and ${texts.length - most} more`),
  );

export function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    return action();
  };
}

// Lets files be dropped anywhere on a form, for its input.
export function onDrop(form, input) {
  form.ondragover = (event) => event.preventDefault();
  form.ondrop = (event) => {
    event.preventDefault();
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change"));
  };
}

// Makes a text area a field for one sentence: as high as its text, and sent by Enter.
export function asSentenceField(area) {
  area.addEventListener("input", () => fitHeight(area));
  new ResizeObserver(() => requestAnimationFrame(() => fitHeight(area))).observe(area);
  area.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    area.form.requestSubmit();
  };
}

function fitHeight(area) {
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight + area.offsetHeight - area.clientHeight}px`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
