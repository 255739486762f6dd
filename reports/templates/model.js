// The run, the state in the address, and the rows that the state selects.

const run = JSON.parse($("#index").textContent);
const SUSPECT = "fails on every runner";
const FILTERS = [
  "q",
  "status",
  "kind",
  "dtype",
  "vectors",
  "mark",
  "runner",
  "changed",
  "disagree",
];
const OUTCOMES = Object.keys(run.outcomes);
const outcomeOf = (status) => OUTCOMES.find((outcome) => run.outcomes[outcome].includes(status));
const rank = (status) => run.statuses.indexOf(status);
const isFailure = (status) =>
  status === "invalid" || !["pass", "no verdict"].includes(outcomeOf(status));

run.runners.forEach((runner, column) => (runner.column = column));
run.rows.forEach((row, number) => (row.number = number));
for (const look of run.looks) {
  look.vectors = look.vectors.map(([name, category, status, kind]) => ({
    name,
    category,
    status,
    kind,
  }));
}

const cellId = (row, runner) => `${row.id}-${runner.name}`;
const rowsById = new Map(run.rows.map((row) => [row.id, row]));
const changesById = new Map(run.changes.map((change) => [change.id, change]));

function locate(id) {
  for (const runner of run.runners) {
    const row =
      id.endsWith(`-${runner.name}`) && rowsById.get(id.slice(0, -runner.name.length - 1));
    if (row && row.looks[runner.column] !== null) return { row, runner };
  }
  return null;
}

function readState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const names = [...FILTERS, "view", "cell"];
  const state = Object.fromEntries(names.map((name) => [name, parameters.get(name) ?? ""]));
  return { ...state, runner: parameters.getAll("runner") };
}

function addressOf(state) {
  const pairs = Object.entries(state).flatMap(([name, value]) =>
    [value].flat().map((v) => [name, v]),
  );
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

// A look as it is when only one class of vector counts, or null if it has none of that class.
function narrowed(look, category) {
  if (!category || look.vectors.length === 0) return look;
  const vectors = look.vectors.filter((vector) => vector.category === category);
  if (vectors.length === 0) return null;
  if (look.vectors.every((vector) => rank(vector.status) > rank(look.status)))
    return { ...look, vectors };
  const { status, kind } = vectors
    .filter((vector) => vector.status !== "inconclusive" || !look.conclusive.includes(category))
    .reduce((a, b) => (rank(b.status) < rank(a.status) ? b : a));
  if (isFailure(status)) return { ...look, vectors, status, kind };
  const baseline = ["pass", status].includes(look.status) ? look.baseline : null;
  return { ...look, vectors, status, kind, baseline, cause: null };
}

function described(look) {
  if (!look) return null;
  const failed = isFailure(look.status);
  const known = failed && look.baseline === "known";
  const text = (run.causes[look.cause] ?? "").toLowerCase();
  return {
    ...look,
    outcome: outcomeOf(look.status),
    failed,
    known,
    unexpected: failed && !known,
    undecided: look.status === "inconclusive" && look.baseline !== "known",
    text,
  };
}

function hasStatus(look, wanted) {
  if (["failed", "unexpected", "known"].includes(wanted)) return look[wanted];
  return look.status === wanted || look.outcome === wanted;
}

const passesFilters = (look, { status, kind, mark, changed }) =>
  (!status || hasStatus(look, status)) &&
  (!kind || look.kind === kind) &&
  (!mark || mark === SUSPECT || look.marks.includes(mark)) &&
  (!changed || (changed === "any" ? look.change !== null : look.change === changed));

function disagree(looks) {
  const judged = looks.filter((look) => look && look.outcome !== "no verdict");
  return judged.some((look) => look.status !== judged[0].status);
}

const searchText = (row) => (row.text ??= `${row.id} ${row.ops}`.toLowerCase());
const hasClass = (row, category) => {
  const vectors = row.looks.flatMap((number) => run.looks[number]?.vectors ?? []);
  return vectors.length === 0 || vectors.some((vector) => vector.category === category);
};

// The chosen runners, and the rows in which one of their cells passes every filter.
function select(state) {
  const chosen = run.runners.filter((runner) => state.runner.includes(runner.name));
  const runners = chosen.length > 0 ? chosen : run.runners;
  const looks = run.looks.map((look) => described(narrowed(look, state.vectors)));
  const wanted = new Set(looks.filter((look) => look && passesFilters(look, state)));
  const words = state.q.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = [];
  for (const row of run.rows) {
    if (state.dtype && row.dtype !== state.dtype) continue;
    if (state.mark === SUSPECT && !row.suspect) continue;
    if (state.vectors && !hasClass(row, state.vectors)) continue;
    const cells = runners.map((runner) => looks[row.looks[runner.column]] ?? null);
    if (state.disagree && !disagree(cells)) continue;
    const rest = words.filter((word) => !searchText(row).includes(word));
    const matches = (runner, look) =>
      wanted.has(look) &&
      rest.every((word) => `${row.text}-${runner.name} ${look.text}`.includes(word));
    const matching = runners.filter((runner, column) => matches(runner, cells[column]));
    if (matching.length > 0) rows.push({ row, cells, matching });
  }
  return { runners, rows };
}

function tally(entries, column) {
  const outcomes = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0]));
  const totals = { cells: 0, unexpected: 0, outcomes, marks: new Map(), changes: new Map() };
  const add = (counts, name) => counts.set(name, (counts.get(name) ?? 0) + 1);
  for (const { cells } of entries) {
    const look = cells[column];
    if (!look) continue;
    totals.cells += 1;
    totals.unexpected += look.unexpected;
    outcomes[look.outcome] += 1;
    for (const mark of look.marks) add(totals.marks, mark);
    if (look.change) add(totals.changes, look.change);
  }
  return totals;
}

const parsed = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function loadCell(row, id) {
  await parsed;
  const chunks = document.querySelectorAll("script.details");
  const encoded = chunks[Math.floor(row.number / run.rowsPerChunk)].textContent;
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  // Values stay as they were written: a JavaScript number cannot hold every int64.
  const text = (await new Response(stream).text()).replace(
    /"(expected|actual)":([-+.\de]+)/g,
    '"$1":"$2"',
  );
  const [cell, rerun] = JSON.parse(text).find(([candidate]) => candidate.id === id);
  return { ...cell, rerun };
}
