// Highlights the instructions of the selected source line, and the register dependencies of the selected instruction.

/**
 * Returns the offsets of the instructions that write the registers that a row's instruction reads.
 * @param {HTMLTableRowElement} row
 */
const dependenciesOf = (row) => row.dataset.needs?.split(" ") ?? [];

/**
 * Returns a row's largest share of any of the kernel's counts.
 * @param {HTMLTableRowElement} row
 */
const heat = (row) =>
  Math.max(...[...row.cells].map((cell) => Number.parseFloat(cell.style.getPropertyValue("--heat")) || 0));

/**
 * Selects a row, highlights the related rows, and scrolls them into view.
 * @param {HTMLTableRowElement[]} rows The rows of both panes.
 * @param {HTMLTableRowElement} selected
 */
function selectRow(rows, selected) {
  const { line, offset } = selected.dataset;
  const pane = selected.closest(".pane");
  for (const row of rows) {
    const isInFunction = offset !== undefined && row.parentElement === selected.parentElement;
    row.classList.toggle("linked", row === selected || (line !== undefined && row.dataset.line === line));
    row.classList.toggle("feeds", isInFunction && dependenciesOf(selected).includes(row.dataset.offset ?? ""));
    row.classList.toggle("uses", isInFunction && dependenciesOf(row).includes(offset));
    if (row === selected) row.setAttribute("aria-current", "true");
    else row.removeAttribute("aria-current");
  }
  const others = rows.filter((row) => row.classList.contains("linked") && row.closest(".pane") !== pane);
  const [other] = others.sort((a, b) => heat(b) - heat(a));
  for (const row of [other, selected]) {
    const view = row?.closest(".scroll");
    if (!row || !view) continue;
    const box = row.getBoundingClientRect();
    const frame = view.getBoundingClientRect();
    const isHidden = box.top < frame.top + 2 * box.height || box.bottom > frame.bottom - box.height;
    if (isHidden) view.scrollTop += box.top - frame.top - frame.height / 3;
  }
}

for (const panes of document.querySelectorAll(".panes")) {
  if (!(panes instanceof HTMLElement)) continue;
  const rows = [...panes.querySelectorAll("tr")].filter((row) => row.hasAttribute("tabindex"));
  /** @param {Element | null} pane */
  const rowsOf = (pane) => rows.filter((row) => row.closest(".pane") === pane);
  for (const pane of panes.children) rowsOf(pane)[0]?.setAttribute("tabindex", "0");

  const first = rows.find((row) => row.dataset.line !== undefined && row.dataset.line === panes.dataset.chosen);
  const start = first ?? panes.querySelector(".remark")?.previousElementSibling;
  if (start instanceof HTMLTableRowElement) selectRow(rows, start);

  panes.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLTableRowElement)) return;
    selectRow(rows, target);
    if (target.dataset.line === undefined || document.body.classList.contains("exported")) return;
    const query = new URLSearchParams(location.search);
    query.set("line", target.dataset.line);
    history.replaceState(null, "", `?${query}`);
  });
  panes.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !(event.target instanceof HTMLTableRowElement)) return;
    const paneRows = rowsOf(event.target.closest(".pane"));
    paneRows[paneRows.indexOf(event.target) + step]?.focus({ preventScroll: true });
    event.preventDefault();
  });
}
