// Where the vehicles are drawn. Each glides from one reported position to the next.

import { state, watch } from "../state.js";

const GLIDE_MS = 400;

let [from, to, since] = [new Map(), new Map(), 0];

watch(["vehicles", "site"], () => {
  const shown = new Map(state.vehicles.map(({ name }) => [name, whereVehicleAppears(name)]));
  [from, to] = [shown, new Map(state.vehicles.map((each) => [each.name, state.site.placeOf(each)]))];
  since = performance.now();
});

export const isGliding = () => to.size > 0 && performance.now() - since < GLIDE_MS;

export function whereVehicleAppears(name) {
  const [a, b] = [from.get(name), to.get(name)];
  if (!isGliding() || !a || !b || a.floor !== b.floor) return b;
  const share = (performance.now() - since) / GLIDE_MS;
  return { ...b, x: a.x + share * (b.x - a.x), y: a.y + share * (b.y - a.y) };
}
