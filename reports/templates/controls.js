// The tabs and filters. They write to the address, and show what it holds.

const form = $("#filters");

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
    new: "New failure",
    unexpected: "Unexpected failure",
    altered: "Altered failure",
    known: "Known failure",
    uncatalogued: "Uncatalogued defect",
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
  for (const control of form.querySelectorAll("[name]")) {
    const value = state[control.name];
    if (control.name === "runner") control.checked = value.includes(control.value);
    else if (control.type === "checkbox") control.checked = Boolean(value);
    else if (control.value !== value) control.value = value;
    control.classList.toggle("active", control.type !== "checkbox" && Boolean(value));
  }
  const used = FILTERS.filter((name) => name !== "q" && state[name].length > 0).length;
  $("#more-filters").textContent = used > 0 ? `Filters (${used})` : "Filters";
  const menu = $("#runner-menu summary");
  menu.textContent =
    state.runner.length > 0 ? counted(state.runner.length, "runner") : "All runners";
  menu.classList.toggle("active", state.runner.length > 0);
  for (const tab of document.querySelectorAll("#views button")) {
    tab.setAttribute("aria-current", String(tab.dataset.view === state.view));
  }
  $("#runners").hidden = state.view !== "runners";
  $("#results").hidden = state.view === "runners";
  form.hidden = $("#count").hidden = ["runners", "answer"].includes(state.view);
  $("#environment-changes")?.toggleAttribute("hidden", state.view !== "changes");
}

// The filters that a click in a table sets have no control, so each gets a button that drops it.
function clickedFilters({ op, total, severity }) {
  const [outcome, runner] = splitAt(total);
  const labels = {
    op,
    total: total && `${run.headings[outcome] ?? outcome} on ${runner}`,
    severity: run.defects.find((defect) => defect.severity === severity)?.heading ?? severity,
  };
  return Object.entries(labels).map(([name, text]) => {
    const attributes = { class: "plain", title: "Drop this filter", onclick: () => go({ [name]: "" }) };
    return text !== "" && h("button", attributes, `${text} ✕`);
  });
}

form.addEventListener("input", ({ target }) => {
  const data = new FormData(form);
  const value = target.name === "runner" ? data.getAll("runner") : (data.get(target.name) ?? "");
  go({ [target.name]: value, defect: "" }, target.name === "q" ? "typing" : "");
});
form.addEventListener("submit", (event) => event.preventDefault());
$("#more-filters").addEventListener("click", ({ target }) =>
  target.setAttribute("aria-expanded", form.classList.toggle("open")),
);
$("#views").addEventListener(
  "click",
  ({ target }) => target.dataset.view && go({ view: target.dataset.view, defect: "" }),
);
addEventListener(
  "click",
  ({ target }) => target.closest("#runner-menu") || ($("#runner-menu").open = false),
);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") $("#runner-menu").open = false;
  if (event.key !== "/" || event.target === form.elements.q || $("#cell").open) return;
  if (form.hidden) return;
  event.preventDefault();
  form.elements.q.focus();
});
