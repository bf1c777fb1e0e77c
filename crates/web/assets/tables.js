// Sorts and filters, in the browser, the tables whose rows are all on the page.

const isServed = !document.body.classList.contains("exported");

/**
 * Stores a parameter in the URL, so that a reload or a link keeps it.
 * @param {string} name
 * @param {string} value
 */
function saveInUrl(name, value) {
  if (!isServed) return;
  const query = new URLSearchParams(location.search);
  if (value) query.set(name, value);
  else query.delete(name);
  history.replaceState(null, "", `?${query}`);
}

/**
 * @param {HTMLTableElement} table
 * @param {number} order A column, counted from 1; negative for descending.
 */
function sort(table, order) {
  const column = Math.abs(order) - 1;
  const body = table.tBodies[0];
  const headings = [...(table.tHead?.rows[0]?.cells ?? [])];
  if (!body || !headings[column]) return;
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[column].setAttribute("aria-sort", order < 0 ? "descending" : "ascending");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[column];
    return { row, number: Number(cell?.dataset.value ?? -Number.MAX_VALUE), text: cell?.textContent ?? "" };
  });
  const collator = new Intl.Collator("en", { numeric: true });
  keyed.sort((a, b) => Math.sign(order) * (a.number - b.number || collator.compare(a.text, b.text)));
  for (const { row } of keyed) body.append(row);
}

for (const table of document.querySelectorAll("table")) {
  const buttons = [...table.querySelectorAll("button.sort")];
  for (const [index, button] of buttons.entries()) {
    button.addEventListener("click", () => {
      const heading = button.parentElement;
      const current = heading?.getAttribute("aria-sort");
      const descends = current ? current === "ascending" : heading?.classList.contains("number");
      const order = (descends ? -1 : 1) * (index + 1);
      sort(table, order);
      saveInUrl("sort", String(order));
    });
  }
  const order = Number(new URLSearchParams(location.search).get("sort"));
  if (isServed && buttons.length > 0 && order) sort(table, order);
}

for (const input of document.querySelectorAll("input.filter")) {
  if (!(input instanceof HTMLInputElement)) continue;
  const rows = [...(input.closest("main")?.querySelector("table")?.tBodies[0]?.rows ?? [])];
  const filter = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = `${row.textContent} ${row.querySelector("span.symbol")?.getAttribute("title") ?? ""}`.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  };
  input.addEventListener("input", () => {
    filter();
    saveInUrl("q", input.value);
  });
  if (input.value) filter();
}
