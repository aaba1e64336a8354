const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const table = document.querySelector("#trials");

function sortBy(heading) {
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows].map((row) => [row.cells[heading.cellIndex].textContent, row]);
  rows.sort(([a], [b]) => (!a || !b ? !a - !b : sign * (a - b || a.localeCompare(b))));
  table.tBodies[0].replaceChildren(...rows.map(([, row]) => row));
}

function filterRows() {
  const subset = document.querySelector("#subset")?.value ?? "";
  const words = document.querySelector("#find").value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const row of table.tBodies[0].rows) {
    const cells = [...row.cells].map((cell) => cell.textContent.toLowerCase());
    const has = (word) => (/^\d+$/.test(word) ? cells[1] === word : cells.some((cell) => cell.includes(word)));
    row.hidden = (subset !== "" && cells[0] !== subset) || !words.every(has);
  }
}

function select(key) {
  const bar = document.querySelector("#selection");
  const wasSelected = bar.dataset.key === key;
  for (const each of all(".selected")) each.classList.remove("selected");
  bar.dataset.key = wasSelected ? "" : key;
  bar.hidden = wasSelected;
  if (wasSelected) return;
  for (const each of all(`[data-trial="${key}"]`)) {
    each.classList.add("selected");
    if (each instanceof SVGElement) each.parentNode.append(each);
  }
  const row = table.querySelector("tr.selected");
  const names = all("th", table).map((heading) => heading.textContent);
  const facts = [...row.cells].map((cell, index) => cell.textContent && `${names[index]}\u00a0${cell.textContent}`);
  bar.querySelector("span").textContent = facts.filter(Boolean).join(" · ");
  row.hidden = false;
  const box = table.parentNode;
  if (row.offsetTop < box.scrollTop + 40 || row.offsetTop > box.scrollTop + box.clientHeight - 40) {
    box.scrollTop = row.offsetTop - box.clientHeight / 2;
  }
}

const viewer = document.querySelector("#viewer");
let viewed = [];

function show(index) {
  const place = (index + viewed.length) % viewed.length;
  const picture = viewer.querySelector("img");
  picture.src = viewed[place].src;
  picture.width = viewed[place].naturalWidth / devicePixelRatio;
  viewer.dataset.place = place;
  all("[data-form]", viewer).forEach((button, each) => (button.ariaPressed = each === place));
}

function view(picture) {
  viewed = all("img", picture.closest("figure"));
  viewer.querySelector("p").textContent = picture.closest("figure").querySelector("figcaption").textContent;
  show(viewed.indexOf(picture));
  viewer.showModal();
}

function standalone(chart) {
  const copy = chart.cloneNode(true);
  const properties = ["fill", "stroke", "stroke-width", "stroke-dasharray", "font-size", "font-family"];
  const originals = all("*", chart);
  all("*", copy).forEach((each, index) => {
    const style = getComputedStyle(originals[index]);
    for (const name of properties) each.setAttribute(name, style.getPropertyValue(name));
  });
  return new XMLSerializer().serializeToString(copy);
}

document.addEventListener("click", (event) => {
  const near = (selector) => event.target.closest(selector);
  if (near("#trials th")) sortBy(near("th"));
  else if (near("[data-trial]")) select(near("[data-trial]").dataset.trial);
  else if (near("#selection button")) select(near("#selection").dataset.key);
  else if (near("[data-form]")) show(Number(near("[data-form]").dataset.form));
  else if (near("#viewer img")) show(Number(viewer.dataset.place) + 1);
  else if (near("a.save")) {
    const chart = near(".chart").querySelector("svg");
    near("a.save").href = `data:image/svg+xml,${encodeURIComponent(standalone(chart))}`;
  } else if (near(".triple div")) {
    event.preventDefault();
    view(near(".triple div").querySelector("img"));
  }
});
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (viewer?.open && step) show(Number(viewer.dataset.place) + step);
  else if (event.key === "Enter" && event.target.matches("tr[data-trial]")) select(event.target.dataset.trial);
});
document.addEventListener("input", filterRows);
addEventListener("beforeprint", () => all("details").forEach((each) => (each.open = true)));
