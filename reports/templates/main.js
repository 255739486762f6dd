// The controls. They write to the address, and the page is drawn from the address.

const NO_FILTERS = { ...Object.fromEntries(FILTERS.map((name) => [name, ""])), runner: [] };
const VIEWS = new Map([
  ["", matrixView],
  ["causes", causesView],
  ["changes", changesView],
]);
const form = $("#filters");
const dialog = $("#cell");
let drawnAddress = null;
let vectorToShow;

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](
    null,
    "",
    addressOf({ ...readState(), ...changes }),
  );
  draw();
}

function openCell(id, vector) {
  vectorToShow = vector;
  go({ cell: id });
}

function fillControls() {
  const add = (name, values, label = (value) => value) =>
    populate(
      form.elements[name],
      {},
      values.map((value) => h("option", { value }, label(value))),
    );
  const present = distinct(
    run.looks.flatMap((look) => [look, ...look.vectors]).map(({ status }) => status),
  );
  const groups = {
    failed: "Any failure",
    unexpected: "Unexpected failure",
    known: "Known failure",
    ...run.headings,
  };
  add("status", Object.keys(groups), (name) => groups[name]);
  add(
    "status",
    run.statuses.filter((status) => status !== "pass" && present.includes(status)),
  );
  add(
    "kind",
    distinct(run.looks.flatMap((look) => [look, ...look.vectors]).map(({ kind }) => kind)),
  );
  add("dtype", distinct(run.rows.map((row) => row.dtype)).sort());
  add(
    "vectors",
    distinct(run.looks.flatMap((look) => look.vectors.map(({ category }) => category))),
  );
  add("mark", [...distinct(run.looks.flatMap((look) => look.marks)), SUSPECT]);
  add("changed", distinct(run.changes.map((change) => change.kind)));
  refill(
    $("#runner-menu div"),
    run.runners.map(({ name }) =>
      h("label", {}, h("input", { type: "checkbox", name: "runner", value: name }), ` ${name}`),
    ),
  );
}

function showState(state) {
  for (const control of form.elements) {
    const value = state[control.name];
    if (control.name === "runner") control.checked = value.includes(control.value);
    else if (control.type === "checkbox") control.checked = Boolean(value);
    else if (control.value !== value) control.value = value;
    control.classList.toggle("active", control.type !== "checkbox" && Boolean(value));
  }
  const menu = $("#runner-menu summary");
  menu.textContent =
    state.runner.length > 0 ? counted(state.runner.length, "runner") : "All runners";
  menu.classList.toggle("active", state.runner.length > 0);
  for (const tab of document.querySelectorAll("nav button")) {
    tab.setAttribute("aria-current", String(tab.dataset.view === state.view));
  }
  $("#runners").hidden = state.view !== "runners";
  form.hidden = $("#count").hidden = $("#results").hidden = state.view === "runners";
  $("#environment-changes")?.toggleAttribute("hidden", state.view !== "changes");
}

function drawResults(state) {
  const selection = select(state);
  const isFiltered = FILTERS.some((name) => state[name].length > 0);
  const total = counted(run.rows.length, "row");
  refill(
    $("#count"),
    h("span", {}, isFiltered ? `${thousands(selection.rows.length)} of ${total} match` : total),
    isFiltered && link("Clear filters", () => go(NO_FILTERS)),
  );
  refill($("#results"), (VIEWS.get(state.view) ?? matrixView)(selection, state));
}

async function drawCell(id) {
  const place = locate(id);
  if (!place) return dialog.close();
  const cell = await loadCell(place.row, id);
  if (readState().cell !== id) return;
  refill(dialog, cellPanel(cell, place, vectorToShow));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  for (const log of dialog.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
}

function draw() {
  const state = readState();
  const address = addressOf({ ...state, cell: "" });
  if (address !== drawnAddress) {
    drawnAddress = address;
    showState(state);
    keepingFocus(() => drawResults(state));
  }
  drawCell(state.cell);
}

form.addEventListener("input", ({ target }) => {
  const data = new FormData(form);
  const value = target.name === "runner" ? data.getAll("runner") : (data.get(target.name) ?? "");
  go({ [target.name]: value }, { replace: target.name === "q" });
});
form.addEventListener("submit", (event) => event.preventDefault());
$("nav").addEventListener(
  "click",
  ({ target }) => "view" in target.dataset && go({ view: target.dataset.view }),
);
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener(
  "close",
  () => !dialog.open && readState().cell && go({ cell: "" }, { replace: true }),
);
addEventListener(
  "click",
  ({ target }) => target.closest("#runner-menu") || ($("#runner-menu").open = false),
);
addEventListener("hashchange", draw);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") $("#runner-menu").open = false;
  if (event.key !== "/" || event.target === form.elements.q || dialog.open) return;
  event.preventDefault();
  form.elements.q.focus();
});

fillControls();
refill($("#since"), changeChips());
refill($("#attention"), attention());
draw();
