// The run, and its cells as they look when only one class of vector counts.

const run = JSON.parse($("#index").textContent);
const SUSPECT = "fails on every runner";
const OUTCOMES = Object.keys(run.outcomes);
const outcomeOf = (status) => OUTCOMES.find((outcome) => run.outcomes[outcome].includes(status));
const rank = (status) => run.statuses.indexOf(status);
const isFailure = (status) =>
  status === "invalid" || !["pass", "no verdict"].includes(outcomeOf(status));
const operatorOf = (row) => row.operator || `${row.suite}/${row.family}`;

run.runners.forEach((runner, column) => (runner.column = column));
run.rows.forEach((row, number) => (row.number = number));
run.defects.forEach((defect, number) => {
  defect.number = number;
  defect.key = `${defect.id}@${defect.runner}`;
  defect.text = `${defect.id} ${defect.title}`.toLowerCase();
});
for (const look of run.looks) {
  look.defect = run.defects[look.defect];
  look.vectors = look.vectors.map(([name, category, status, kind, defect], place) => ({
    name,
    category,
    status,
    kind,
    place,
    defect: isFailure(status) ? run.defects[defect] : undefined,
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

// A look as it is when only one class of vector counts, or null if it has none of that class.
function narrowed(look, category) {
  if (!category || look.vectors.length === 0) return look;
  const vectors = look.vectors.filter((vector) => vector.category === category);
  if (vectors.length === 0) return null;
  if (look.vectors.every((vector) => rank(vector.status) > rank(look.status)))
    return { ...look, vectors };
  const worst = vectors
    .filter((vector) => vector.status !== "inconclusive" || !look.conclusive.includes(category))
    .reduce((a, b) => (rank(b.status) < rank(a.status) ? b : a));
  const { status, kind, defect } = worst;
  const shown = { ...look, vectors, status, kind, defect, worst };
  if (isFailure(status) || ["pass", status].includes(look.status)) return shown;
  const change = ["regression", "changed"].includes(look.change) ? null : look.change;
  return { ...shown, baseline: null, news: null, change };
}

// One for each defect that a cell shows, its own first, with a vector that shows it.
function findingsOf({ defect: own, vectors, status, kind }) {
  return distinct([own, ...vectors.map(({ defect }) => defect)]).map((defect) => {
    const showing = vectors.filter((vector) => vector.defect === defect);
    const vector = showing.find((v) => v.status === status && v.kind === kind) ?? showing[0];
    return { defect, vector, vectors: showing };
  });
}

function described(look) {
  if (!look) return null;
  const failed = isFailure(look.status);
  const known = failed && look.baseline === "known";
  return {
    ...look,
    outcome: outcomeOf(look.status),
    failed,
    known,
    unexpected: failed && !known,
    new: look.news === "new",
    altered: look.news === "altered",
    uncatalogued: Boolean(look.defect?.is_new),
    undecided: look.status === "inconclusive" && look.baseline !== "known",
    findings: failed ? findingsOf(look) : [],
  };
}

const looksByClass = new Map();

function looksOf(category) {
  if (!looksByClass.has(category)) {
    const looks = run.looks.map((look) => described(narrowed(look, category)));
    looksByClass.set(category, looks);
  }
  return looksByClass.get(category);
}

const lookAt = ({ row, runner }, category = "") =>
  looksOf(category)[row.looks[runner.column]] ?? null;

const parsed = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

function inflated(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}

async function loadCell(row, id) {
  await parsed;
  const chunks = document.querySelectorAll("script.details");
  const chunk = chunks[Math.floor(row.number / run.rowsPerChunk)];
  // Values stay as they were written: a JavaScript number cannot hold every int64.
  const text = (await inflated(chunk)).replace(
    /"(expected|actual)":([-+.\de]+)/g,
    '"$1":"$2"',
  );
  const [cell, commands] = JSON.parse(text).find(([candidate]) => candidate.id === id);
  return { ...cell, ...commands };
}
