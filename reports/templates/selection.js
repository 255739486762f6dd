// The cells that the filters select, and their totals.

const GROUPS_OF_FAILURES = ["failed", "new", "unexpected", "altered", "known", "uncatalogued"];

// "wrong@iree-cpu@old" is "wrong" on the runner "iree-cpu@old".
const splitAt = (text) => text.match(/^([^@]*)@?(.*)$/s).slice(1);

function hasStatus(look, wanted, { status } = look) {
  if (GROUPS_OF_FAILURES.includes(wanted)) return look[wanted];
  return status === wanted || outcomeOf(status) === wanted;
}

const passesFilters = (look, { status, kind, mark, changed, severity, total }) =>
  (!status || hasStatus(look, status)) &&
  (!total || look.outcome === splitAt(total)[0]) &&
  (!kind || look.kind === kind) &&
  (!severity || look.findings.some(({ defect }) => defect.severity === severity)) &&
  (!mark || mark === SUSPECT || look.marks.includes(mark)) &&
  (!changed || (changed === "any" ? look.change !== null : look.change === changed));

function disagree(looks) {
  const judged = looks.filter((look) => look && look.outcome !== "no verdict");
  return judged.some((look) => look.status !== judged[0].status);
}

const hasClass = (row, category) => {
  const vectors = row.looks.flatMap((number) => run.looks[number]?.vectors ?? []);
  return vectors.length === 0 || vectors.some((vector) => vector.category === category);
};

function shownRunners(state) {
  const chosen = run.runners.filter((runner) => state.runner.includes(runner.name));
  return chosen.length > 0 ? chosen : run.runners;
}

// Two of the runners shown failed in different code, and none passed on the vectors shown.
function isSuspect(row, state) {
  if (row.suspect.length === 0) return false;
  state ??= readState();
  const shown = shownRunners(state).map((runner) => runner.column);
  const fails = (column) => looksOf(state.vectors)[row.looks[column]]?.failed;
  return (
    row.suspect.flat().every(fails) &&
    row.suspect.some((pair) => pair.every((column) => shown.includes(column)))
  );
}

// The chosen runners, and the rows in which one of their cells passes every filter.
function select(state) {
  const runners = shownRunners(state);
  const looks = looksOf(state.vectors);
  const wanted = new Set(looks.filter((look) => look && passesFilters(look, state)));
  const isFound = searchFor(state.q);
  const [, only] = splitAt(state.total);
  const rows = [];
  for (const row of run.rows) {
    if (state.dtype && row.dtype !== state.dtype) continue;
    if (state.op && operatorOf(row) !== state.op) continue;
    if (state.mark === SUSPECT && !isSuspect(row, state)) continue;
    if (state.vectors && !hasClass(row, state.vectors)) continue;
    const cells = runners.map((runner) => looks[row.looks[runner.column]] ?? null);
    if (state.disagree && !disagree(cells)) continue;
    const matching = runners.filter(
      (runner, column) =>
        wanted.has(cells[column]) &&
        (!only || only === runner.name) &&
        isFound({ row, runner }, cells[column]),
    );
    if (matching.length > 0) rows.push({ row, cells, matching });
  }
  return { runners, rows, isFound };
}

function matchingCells({ runners, rows }) {
  return rows.flatMap(({ row, cells, matching }) =>
    matching.map((runner) => ({ row, runner, look: cells[runners.indexOf(runner)] })),
  );
}

function tally(looks) {
  const outcomes = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0]));
  const [marks, changes] = [new Map(), new Map()];
  const totals = { cells: 0, unexpected: 0, new: 0, outcomes, marks, changes };
  const add = (counts, name) => counts.set(name, (counts.get(name) ?? 0) + 1);
  for (const look of looks) {
    if (!look) continue;
    totals.cells += 1;
    totals.unexpected += look.unexpected;
    totals.new += look.new;
    outcomes[look.outcome] += 1;
    for (const mark of look.marks) add(marks, mark);
    if (look.change && !look.new) add(changes, look.change);
  }
  return totals;
}
