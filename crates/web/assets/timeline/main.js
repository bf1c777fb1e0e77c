// Starts the timeline.

import { request } from "./api.js";
import { watchControls, watchKeys, watchPointer, watchWheel } from "./input.js";
import { watchPanes } from "./panes.js";
import { State } from "./state.js";
import { byId, Viewer } from "./viewer.js";

addEventListener("unhandledrejection", (event) => {
  const status = byId("status", HTMLElement);
  status.className = "failed";
  status.textContent = event.reason instanceof TypeError ? "gpuscope view does not answer." : String(event.reason);
});

async function start() {
  const query = new URLSearchParams(location.search);
  const [event, find] = [query.get("event"), query.get("find")];
  const viewer = new Viewer(new State(await request("rows", {})));
  for (const watch of [watchPointer, watchWheel, watchKeys, watchControls, watchPanes]) watch(viewer);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => viewer.refresh());
  // The panel takes room from the rows, so it is opened before the scroll position is clamped.
  try {
    if (event) await viewer.select(event);
    else if (find) await viewer.findNamed(find);
    else if (viewer.state.span) await viewer.selectSpan(...viewer.state.span);
  } finally {
    new ResizeObserver(() => viewer.arrange()).observe(viewer.canvas);
  }
  if (!viewer.state.rows.some((row) => row.pending)) return;
  viewer.state.rows = (await request("completed", {})).rows;
  viewer.arrange();
}

start();
