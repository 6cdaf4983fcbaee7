// Finds a waypoint by a name or its id. Choosing one is the same as clicking it on the map.

import { byId, count, fill, item, onSubmit } from "../dom.js";
import { state, update } from "../state.js";
import { camera, move, reveal } from "./camera.js";
import { shownFloor } from "./floor.js";

const MOST_LISTED = 100;
const ROOM = 40; // pixels between neighbours, at the least, round what was found

// Returns text as it is searched: without accents or capitals, and with spaces for the marks between words.
export const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .replace(/[\s_\-./]+/g, " ")
    .trim();

export function listenToSearch(click) {
  const [form, input, found] = [byId("search-form"), byId("search"), byId("found")];
  let [hits, active] = [[], 0];

  function close() {
    input.value = "";
    search();
  }

  function choose(waypoint) {
    close();
    reveal([waypoint]);
    const scale = ROOM / shownFloor().spacing;
    if (camera.scale < scale / 2) move({ x: waypoint.x, y: waypoint.y, scale });
    update({ hover: waypoint });
    click({ waypoint, place: waypoint });
  }

  function search() {
    const isOpen = Boolean(input.value.trim());
    const all = isOpen ? matches(input.value) : [];
    hits = all.slice(0, MOST_LISTED);
    fill(found, hits.map(row));
    fill(byId("found-count"), tally(all.length));
    [byId("results").hidden, input.ariaExpanded] = [!isOpen, isOpen];
    activate(0);
  }

  function row({ waypoint, text }, n) {
    const title = state.site.label(waypoint.id);
    const detail = [title.endsWith(text) ? "" : text, state.site.floorOf(waypoint.id)];
    if (!title.endsWith(waypoint.id) && text !== waypoint.id) detail.push(`waypoint ${waypoint.id}`);
    const properties = { id: `found-${n}`, role: "option", tabIndex: -1 };
    return item(title, detail.filter(Boolean).join(" · "), () => choose(waypoint), properties);
  }

  function activate(number) {
    active = (number + hits.length) % hits.length;
    for (const [n, each] of [...found.children].entries()) each.ariaSelected = n === active;
    input.setAttribute("aria-activedescendant", found.children[active]?.id ?? "");
    found.children[active]?.scrollIntoView({ block: "nearest" });
  }

  input.oninput = search;
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) activate(active + step);
    else if (event.key === "Escape" && input.value) close();
    else return;
    event.preventDefault();
  };
  onSubmit(form, () => hits[active] && choose(hits[active].waypoint));
  addEventListener("pointerdown", (event) => form.contains(event.target) || close());
}

function tally(number) {
  if (number > MOST_LISTED)
    return `The first ${MOST_LISTED} of ${count(number, "place")}. Type more to narrow it.`;
  return number ? count(number, "place") : "Nothing is called that.";
}

// A place matches if one of its names has all the words. Whole matches come first, then named places.
function matches(query) {
  const wanted = folded(query).replace(/^waypoint (?=.)/, "");
  const words = wanted.split(" ");
  const ranked = [[], [], []];
  for (const waypoint of wanted ? state.site.waypoints : []) {
    const texts = [...waypoint.names, waypoint.id];
    const forms = texts.map(folded);
    const whole = forms.indexOf(wanted);
    const text = texts[whole] ?? texts.find((_, n) => words.every((word) => forms[n].includes(word)));
    if (text) ranked[whole >= 0 ? 0 : waypoint.names.length ? 1 : 2].push({ waypoint, text });
  }
  return ranked.flat();
}
