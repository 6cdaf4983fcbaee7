// Starts the page, and decides what a click on the map means.

import "./double-clicks.js";
import "./map/controls.js";
import "./panels/banners.js";
import "./panels/demonstrations.js";
import "./panels/frame.js";
import "./panels/import-map.js";
import "./panels/import-names.js";
import "./panels/job-list.js";
import "./panels/map-panel.js";
import "./panels/training.js";
import "./panels/vehicles.js";
import { listenToGestures } from "./map/gestures.js";
import { optionAt } from "./map/overlay.js";
import { startPainting } from "./map/painting.js";
import { listenToSearch } from "./map/search.js";
import { chooseOption } from "./panels/answer.js";
import { chooseStart } from "./panels/ask.js";
import { extendDraft } from "./panels/draft.js";
import { clickToEdit, moveSelected } from "./panels/map-editing.js";
import { poll } from "./polling.js";
import { isDrafting, state } from "./state.js";

// `hit` has the place in metres, the waypoint or link that is there, if any, and a pointer's pixel.
function click(hit) {
  const option = hit.pixel && optionAt(hit.pixel);
  if (state.importing) return;
  if (state.tab === "map") clickToEdit(hit);
  else if (hit.waypoint && isDrafting()) extendDraft(hit.waypoint);
  else if (option) chooseOption(option);
  else if (hit.waypoint && state.tab === "ask") chooseStart(hit.waypoint);
}

startPainting();
listenToGestures({ click, drop: moveSelected });
listenToSearch(click);
poll();
