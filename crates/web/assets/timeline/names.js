// The column of row names, with the buttons that collapse and pin them.

/** @import { Layout, RowBox } from "./layout.js" */
/** @import { State } from "./state.js" */

import { RULER_HEIGHT } from "./layout.js";

const INDENT = 12;

/**
 * @param {string} tag
 * @param {string} className
 * @param {string} text
 */
const element = (tag, className, text) => Object.assign(document.createElement(tag), { className, textContent: text });

/**
 * Returns a row's title followed by the titles of its groups, innermost first.
 * @param {State} state
 * @param {RowBox} placed
 */
function fullTitle(state, { id, row }) {
  const titles = [row.title];
  for (let at = id, depth = row.depth; at >= 0 && depth > 0; at--) {
    const above = state.rows[at];
    if (above && above.depth < depth) titles.push(above.title);
    depth = Math.min(depth, above?.depth ?? depth);
  }
  return titles.join(" — ");
}

/**
 * @param {State} state
 * @param {RowBox} placed
 * @param {number} offset The top of its container.
 */
function name(state, placed, offset) {
  const { id, row, top, height, isPinned } = placed;
  const line = element("div", row.kind, "");
  const indent = 6 + (isPinned ? 0 : INDENT * row.depth);
  Object.assign(line.style, { top: `${top - offset}px`, height: `${height}px`, paddingLeft: `${indent}px` });
  const isCollapsible = row.kind === "group" || row.lanes > 1;
  const title = element(isCollapsible ? "button" : "span", "title", isPinned ? fullTitle(state, placed) : row.title);
  title.title = fullTitle(state, placed);
  if (isCollapsible) {
    title.id = `flip-${id}`;
    title.setAttribute("aria-expanded", String(!state.isCollapsed(id)));
  }
  line.append(title);
  if (row.pending) line.append(element("span", "pending", "loading…"));
  if (row.kind === "curve") line.append(element("span", "scale", `${row.highest.toLocaleString("en")} ${row.unit}\n0`));
  if (row.kind !== "group") {
    const pin = Object.assign(element("button", "pin", isPinned ? "unpin" : "pin"), { id: `pin-${id}` });
    pin.setAttribute("aria-pressed", String(isPinned));
    pin.setAttribute("aria-label", `Pin ${row.title}`);
    line.append(pin);
  }
  return line;
}

/**
 * @param {State} state
 * @param {Layout} layout
 * @param {HTMLElement} pinned
 * @param {HTMLElement} others
 */
export function showNames(state, layout, pinned, others) {
  const focused = document.activeElement?.id;
  /** @type {[HTMLElement, number, number][]} */
  const columns = [
    [pinned, RULER_HEIGHT, layout.pinnedBottom],
    [others, layout.pinnedBottom, layout.height],
  ];
  for (const [column, top, bottom] of columns) {
    Object.assign(column.style, { top: `${top}px`, height: `${Math.max(0, bottom - top)}px` });
    const rows = layout.visible.filter((placed) => placed.isPinned === (column === pinned));
    column.replaceChildren(...rows.map((placed) => name(state, placed, top)));
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}
