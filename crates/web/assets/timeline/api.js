// What the server says of the timeline. Times are nanoseconds.

/**
 * @typedef {object} Row
 * @property {string} title
 * @property {number} depth
 * @property {"group" | "slices" | "curve"} kind
 * @property {number} lanes
 * @property {number} highest The top of a curve's axis.
 * @property {boolean} collapsed Until the user opens it.
 *
 * @typedef {{start: number, end: number, rows: Row[]}} Outline
 * @typedef {{short: string, name: string, kind: string, colour: number}} Label
 * @typedef {{slices: number[], columns: number[]}} Lane
 *
 * @typedef {object} Pixels
 * @property {number} from
 * @property {number} to
 * @property {number} step The length of a column.
 * @property {Record<string, Lane>} lanes By `ROW.LANE`.
 * @property {Record<string, (number | null)[]>} curves
 * @property {Record<string, Label>} labels
 *
 * @typedef {{id: string, row: number, lane: number, index: number, count: number, start: number, end: number}} Spot
 * @typedef {{spot: Spot, links: Spot[], onGpu: boolean, html: string}} Selection
 * @typedef {{count: number, number: number, spot: Spot | null}} Match
 * @typedef {{rows: Outline, pixels: Pixels, event: Selection, search: Match, span: {html: string}}} Answers
 */

const file = new URLSearchParams(location.search).get("file") ?? "";
const revision = document.documentElement.dataset.revision ?? "";

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Record<string, string | number | boolean>} question
 * @returns {Promise<Answers[Route]>}
 */
export async function ask(route, question) {
  const query = new URLSearchParams({ file, revision });
  for (const [name, value] of Object.entries(question)) query.set(name, String(value));
  const response = await fetch(`timeline/${route}?${query}`);
  // The file has changed, and what this page holds is of the old one.
  if (response.status === 409) location.reload();
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * The server sends a lane's slices and its columns as flat lists of four numbers each.
 * @param {number[]} flat
 * @param {(first: number, second: number, third: number, fourth: number) => void} take
 */
export function eachFour(flat, take) {
  for (let at = 0; at < flat.length; at += 4) {
    take(flat[at] ?? 0, flat[at + 1] ?? 0, flat[at + 2] ?? 0, flat[at + 3] ?? 0);
  }
}
