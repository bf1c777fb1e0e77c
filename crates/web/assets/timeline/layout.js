// Computes the position of each row on the screen.

/** @import { Row } from "./api.js" */
/** @import { State } from "./state.js" */

export const RULER_HEIGHT = 24;
export const LANE_HEIGHT = 20;
const PADDING = 2;
const CURVE_HEIGHT = 34;
/** A pinned row shows no more lanes than this. */
const MAX_PINNED_LANES = 6;

/**
 * @typedef {object} RowBox
 * @property {number} id
 * @property {Row} row
 * @property {number} top
 * @property {number} height
 * @property {number} lanes The number of lanes that are shown.
 * @property {boolean} isPinned
 */

export class Layout {
  /**
   * @param {State} state
   * @param {number} height The height of the canvas.
   */
  constructor(state, height) {
    /** @type {RowBox[]} All rows, including those that are scrolled out of view. */
    this.all = [];
    let top = RULER_HEIGHT;
    /**
     * @param {number} id
     * @param {Row | undefined} row
     * @param {boolean} isPinned
     */
    const addRow = (id, row, isPinned) => {
      if (!row) return;
      const lanes = Math.min(row.lanes, state.isCollapsed(id) ? 1 : isPinned ? MAX_PINNED_LANES : row.lanes);
      const rowHeight = row.kind === "curve" ? CURVE_HEIGHT : Math.max(1, lanes) * LANE_HEIGHT + 2 * PADDING;
      this.all.push({ id, row, top, height: rowHeight, lanes, isPinned });
      top += rowHeight;
    };
    for (const id of state.pinned) addRow(id, state.rows[id], true);
    /** The bottom of the pinned rows, where the scrolling rows begin. */
    this.pinnedBottom = top;
    top -= state.scroll;
    let hiddenBelow = Number.POSITIVE_INFINITY;
    for (const [id, row] of state.rows.entries()) {
      if (row.depth > hiddenBelow) continue;
      hiddenBelow = row.kind === "group" && state.isCollapsed(id) ? row.depth : Number.POSITIVE_INFINITY;
      if (!state.pinned.has(id)) addRow(id, row, false);
    }
    this.height = height;
    this.contentHeight = top + state.scroll;
    this.visible = this.all.filter(
      (box) => box.top < height && (box.isPinned || box.top + box.height > this.pinnedBottom),
    );
  }

  /**
   * Returns the range of a row's visible lanes, with an exclusive end.
   * @param {RowBox} placed
   * @returns {[number, number]}
   */
  lanesOf({ top, lanes, isPinned }) {
    const first = isPinned ? 0 : Math.max(0, Math.floor((this.pinnedBottom - top) / LANE_HEIGHT) - 1);
    return [first, Math.min(lanes, Math.ceil((this.height - top) / LANE_HEIGHT))];
  }

  /**
   * Returns the top of a lane, or `undefined` if the lane is hidden by a collapsed row.
   * @param {{row: number, lane: number}} spot
   */
  topOf({ row, lane }) {
    const placed = this.all.find((box) => box.id === row);
    return placed && lane < placed.lanes ? laneTop(placed, lane) : undefined;
  }

  /** @param {number} y */
  at(y) {
    const placed = this.visible.find(
      (box) => box.isPinned === y < this.pinnedBottom && y >= box.top && y < box.top + box.height,
    );
    const lane = placed
      ? Math.min(Math.max(Math.floor((y - placed.top - PADDING) / LANE_HEIGHT), 0), placed.lanes - 1)
      : 0;
    return placed && { placed, lane };
  }

  /** Returns the visible lanes in the form of the server's `lanes` parameter: `ROW.FIRST.COUNT,...`. */
  wantedLanes() {
    const runs = this.visible
      .filter((box) => box.row.kind !== "group")
      .map((box) => {
        const [first, endLane] = this.lanesOf(box);
        return `${box.id}.${first}.${Math.max(0, endLane - first)}`;
      });
    return runs.join(",");
  }
}

/**
 * @param {RowBox} placed
 * @param {number} lane
 */
export const laneTop = (placed, lane) => placed.top + PADDING + lane * LANE_HEIGHT;
