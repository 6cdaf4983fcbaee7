// The buttons for floors and zoom.

import { button, byId, refill } from "../dom.js";
import { floorName } from "../site.js";
import { state, update, watch } from "../state.js";
import { fit, reveal, zoom } from "./camera.js";
import { shownFloor } from "./floor.js";

byId("zoom-in").onclick = () => zoom(1.6);
byId("zoom-out").onclick = () => zoom(1 / 1.6);
byId("zoom-fit").onclick = () => fit(shownFloor().waypoints);

watch(["site", "floor"], () => {
  const { floors } = state.site;
  if (floors.length && !floors.includes(state.floor)) return update({ floor: floors[0] });
  const choice = (floor) =>
    button(floorName(floor), () => reveal(state.site.waypoints.filter((each) => each.floor === floor)), {
      ariaPressed: floor === state.floor,
    });
  refill(byId("floors"), floors.length > 1 && floors.map(choice).reverse());
});
