// Mouse, fingers and keys on the map. Only the selected waypoint can be dragged, so a pan never moves one.

import { byId } from "../dom.js";
import { state, update } from "../state.js";
import { pan, toSite, zoom } from "./camera.js";
import { distance, hitAt } from "./floor.js";
import { optionAt } from "./overlay.js";

const SLIP = 6; // pixels that a click may wander
const PANS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

const canvas = byId("overlay");
const pixelOf = (event) => ({ x: event.offsetX, y: event.offsetY });
const hitOf = (event) => hitAt(pixelOf(event), event.pointerType === "touch" ? 22 : 14);

export function listenToGestures({ click, drop }) {
  const pointers = new Map();
  let gesture = null; // "click" until the pointer strays, then "pan" or "drag"
  let holdsSelected = false;
  let released = null; // what a click's pointer was over

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pixelOf(event));
    gesture = pointers.size === 1 ? "click" : "pan";
    const { waypoint } = hitOf(event);
    holdsSelected = state.tab === "map" && waypoint && waypoint.id === state.selection?.waypoint;
    update({ drag: null, hover: null });
  };

  canvas.onpointermove = (event) => {
    const [before, now] = [pointers.get(event.pointerId), pixelOf(event)];
    if (!before) return hover(event);
    if (gesture === "click" && distance(before, now) < SLIP) return;
    if (gesture === "click") gesture = holdsSelected ? "drag" : "pan";
    pointers.set(event.pointerId, now);
    if (gesture === "drag") return update({ drag: toSite(now) });
    pan((now.x - before.x) / pointers.size, (now.y - before.y) / pointers.size);
    const other = [...pointers.values()].find((pixel) => pixel !== now);
    if (other)
      zoom(distance(now, other) / distance(before, other) || 1, {
        x: (now.x + other.x) / 2,
        y: (now.y + other.y) / 2,
      });
  };

  canvas.onpointerup = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    released = gesture === "click" ? hitOf(event) : null;
    if (gesture === "drag") drop(state.drag);
  };

  canvas.onclick = () => released && click(released);

  canvas.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    update({ drag: null });
  };

  canvas.onpointerleave = () => update({ hover: null });

  canvas.onwheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002)), pixelOf(event)); // A touchpad's pinch has ctrlKey.
  };

  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    if (event.key in PANS) pan(...PANS[event.key]);
    if (event.key in ZOOMS) zoom(ZOOMS[event.key]);
  };
}

function hover(event) {
  const { pixel, waypoint, link } = hitOf(event);
  canvas.style.cursor = waypoint || link || optionAt(pixel) ? "pointer" : state.tool ? "crosshair" : "grab";
  update({ hover: waypoint });
}
