// The state in the address: reading it, checking it, and one step of Back for each thing done.

const FILTERS = [
  ...["q", "status", "kind", "dtype", "vectors", "mark", "runner", "changed", "disagree"],
  ...["op", "severity", "total"],
];
const KEYS = [...FILTERS, "view", "sort", "defect", "cell", "line"];
const NO_FILTERS = { ...Object.fromEntries(FILTERS.map((name) => [name, ""])), runner: [] };
const ONLY_CLASS = Object.fromEntries(
  Object.entries(NO_FILTERS).filter(([name]) => name !== "vectors"),
);
const VIEW_NAMES = [...document.querySelectorAll("[data-view]")].map((tab) => tab.dataset.view);
const HAS_FAULTS = looksOf("").some((look) => look.failed || look.undecided);

const parameters = () => new URLSearchParams(location.hash.slice(1));
const isFiltered = (state) => FILTERS.some((name) => state[name].length > 0);
const isNamed = (defect, name) => name === defect.key || name === defect.id;

// A check's answer leads, or else the defects.
// An address with filters or a cell, and no view, has always meant the matrix.
function impliedView(state) {
  if (state.defect) return "defects";
  if (isFiltered(state) || state.cell) return "matrix";
  return run.answer ? "answer" : HAS_FAULTS ? "defects" : "matrix";
}

function readState() {
  const given = parameters();
  const state = Object.fromEntries(KEYS.map((name) => [name, given.get(name) ?? ""]));
  state.runner = given.getAll("runner").filter(Boolean);
  if (state.view === "causes") state.view = "defects";
  if (!VIEW_NAMES.includes(state.view)) state.view = impliedView(state);
  return state;
}

function addressOf(state) {
  const view = state.view === impliedView(state) ? "" : state.view;
  const pairs = Object.entries({ ...state, view }).flatMap(([name, value]) =>
    [value].flat().map((v) => [name, v]),
  );
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

// `step` is "typing" for a key in the search box, of which a whole search is one step back.
function go(changes, step = "") {
  const state = readState();
  const [from, to] = [addressOf(state), addressOf({ ...state, ...changes })];
  if (from === to) return;
  const last = history.state;
  if (step === "typing" && last?.step === step && last.from !== to) {
    history.replaceState(last, "", to);
  } else {
    rememberScroll();
    history.pushState({ step, from }, "", to);
  }
  draw();
}

// Closing undoes the step that opened, or Back would come to the same view twice.
function undo(changes) {
  const to = addressOf({ ...readState(), ...changes });
  if (history.state?.step === "leaving") return;
  if (history.state?.from !== to) return go(changes);
  history.replaceState({ ...history.state, step: "leaving" }, "");
  history.back();
}

addEventListener("popstate", ({ state }) => {
  if (state?.step) history.replaceState({ ...state, step: "" }, "");
});

// What the address asks for and this run does not have.
function faultsOf(state) {
  const given = parameters();
  const lacks = (what, value, others = []) =>
    `This run has no ${what} “${value}”.${others.length > 0 ? ` It has ${others.join(", ")}.` : ""}`;
  const names = run.runners.map(({ name }) => name);
  const offered = (name) => distinct([...form.elements[name].options].map(({ value }) => value));
  const choices = {
    status: ["status", distinct([...offered("status"), ...run.statuses])],
    kind: ["kind of mismatch", offered("kind")],
    dtype: ["dtype", offered("dtype")],
    vectors: ["class of vector", offered("vectors")],
    mark: ["mark", offered("mark")],
    changed: ["change", run.since === null ? [] : offered("changed")],
    severity: ["severity", distinct(run.defects.map(({ severity }) => severity))],
    sort: ["order", ["severity", "size"]],
    view: ["view", VIEW_NAMES],
  };
  const unoffered = Object.entries(choices).map(([name, [what, values]]) => {
    const value = name === "view" && given.get(name) !== "causes" ? given.get(name) : state[name];
    return value && !values.includes(value) && lacks(what, value, values);
  });
  const hasDefect = run.defects.some((defect) => isNamed(defect, state.defect));
  return distinct([
    ...state.runner.map((name) => !names.includes(name) && lacks("runner", name, names)),
    state.cell && !locate(state.cell) && lacks("cell", state.cell),
    state.line && !locate(state.line) && lacks("cell", state.line),
    state.defect && !hasDefect && lacks("defect", state.defect),
    ...unoffered,
    ...[...given.keys()].map((key) => !KEYS.includes(key) && `The key “${key}” means nothing here.`),
  ]);
}
