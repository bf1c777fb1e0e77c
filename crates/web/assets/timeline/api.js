// The client of the server's timeline routes, and the types of their responses. Times are in nanoseconds.

/**
 * @typedef {object} Row
 * @property {string} title
 * @property {number} depth
 * @property {"group" | "slices" | "curve"} kind
 * @property {number} lanes
 * @property {number} highest The top of a curve's axis.
 * @property {string} unit The unit of a curve.
 * @property {boolean} collapsed Whether the row starts collapsed.
 * @property {boolean} pending Whether its lanes are still to be computed. The route `completed` waits for them.
 *
 * @typedef {{start: number, end: number, rows: Row[]}} Outline
 * @typedef {{short: string, name: string, kind: string, colour: number}} Label
 * @typedef {{slices: number[], columns: number[]}} Lane
 *
 * @typedef {object} Pixels
 * @property {number} from
 * @property {number} to
 * @property {number} step The duration of one pixel column.
 * @property {Record<string, Lane>} lanes The lanes, keyed by `ROW.LANE`.
 * @property {Record<string, (number | null)[]>} curves
 * @property {Record<string, Label>} labels
 *
 * @typedef {{id: string, row: number, lane: number, index: number, count: number, start: number, end: number}} EventPosition
 * @typedef {{spot: EventPosition, links: EventPosition[], peers: EventPosition[], onGpu: boolean, html: string}} Selection
 * @typedef {{count: number, number: number, spot: EventPosition | null}} Match
 * @typedef {{rows: Outline, completed: Outline, pixels: Pixels, event: Selection, search: Match, span: {html: string}}} Responses
 */

const file = new URLSearchParams(location.search).get("file") ?? "";
const revision = document.documentElement.dataset.revision ?? "";

/**
 * Sends a request to a timeline route, and returns the parsed response.
 * @template {keyof Responses} Route
 * @param {Route} route
 * @param {Record<string, string | number | boolean>} params
 * @returns {Promise<Responses[Route]>}
 */
export async function request(route, params) {
  const query = new URLSearchParams({ file, revision });
  for (const [name, value] of Object.entries(params)) query.set(name, String(value));
  const response = await fetch(`timeline/${route}?${query}`);
  // The file has changed, so this page shows stale data.
  if (response.status === 409) location.reload();
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * The server sends a lane's slices and its columns as flat lists of four numbers each.
 * @param {number[]} flat
 * @param {(first: number, second: number, third: number, fourth: number) => void} callback
 */
export function forEachTuple(flat, callback) {
  for (let at = 0; at < flat.length; at += 4) {
    callback(flat[at] ?? 0, flat[at + 1] ?? 0, flat[at + 2] ?? 0, flat[at + 3] ?? 0);
  }
}
