for (const heading of document.querySelectorAll("#trials th")) {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].map((row) => [row.cells[heading.cellIndex].textContent, row]);
    rows.sort(([a], [b]) => (!a || !b ? !a - !b : sign * (a - b || a.localeCompare(b))));
    body.replaceChildren(...rows.map(([, row]) => row));
  });
}
