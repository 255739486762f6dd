// Failures by cause, changes since the earlier run, and the few of them that head the page.

const ATTENTION_ROWS = 5;
const CHANGE_OUTCOMES = {
  regression: "wrong",
  lost: "wrong",
  changed: "broke",
  drift: "broke",
  fix: "pass",
};

const rowName = (row) =>
  row.dtype === "native" ? `${row.suite}/${row.name}` : `${row.suite}/${row.name} ${row.dtype}`;
const cellLink = ({ row, runner }, place) =>
  link(rowName(row), () => openCell(cellId(row, runner)), `${place} ${cellId(row, runner)}`);
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function matchingCells({ runners, rows }) {
  return rows.flatMap(({ row, cells, matching }) =>
    matching.map((runner) => ({ row, runner, look: cells[runners.indexOf(runner)] })),
  );
}

function byCause(cells) {
  const groups = groupBy(
    cells.filter(({ look }) => look.cause !== null),
    ({ look }) => look.cause,
  );
  return [...groups].sort(([a], [b]) => a - b).map(([, members]) => members);
}

function causeCard(cells) {
  const [{ runner, look }] = cells;
  const unexpected = cells.filter((cell) => cell.look.unexpected).length;
  const count = unexpected > 0 ? h("b", {}, `${thousands(unexpected)} unexpected`) : quiet("known");
  const summary = h(
    "summary",
    {},
    signed(look.outcome, look.status),
    line(
      runner.name,
      runner.execution.map((mark) => tag(mark, "caveat")),
    ),
    h("span", {}, `${counted(cells.length, "cell")}, `, count),
    h("code", {}, run.causes[look.cause]),
  );
  const describe = (cell) => [
    [cellLink(cell, "cause"), cell.row.suspect && suspectTag()],
    line(tagsOf(cell.look)),
  ];
  const fillOnce = () => {
    if (card.children.length === 1)
      card.append(paged(cells, 50, (shown) => listing([], shown.map(describe))));
  };
  const card = h("details", { class: "card cause", ontoggle: fillOnce }, summary);
  return card;
}

function causesView(selection) {
  const groups = byCause(matchingCells(selection));
  if (groups.length === 0) return h("p", { class: "card" }, "No failure matches.");
  return paged(groups, 100, (shown) => shown.map(causeCard));
}

function changeRow(change) {
  const place = locate(change.id);
  const statuses = distinct([change.before, change.after]).join(" → ");
  const marks = (change.marks ?? []).map((mark) => [" ", tag(mark, "caveat")]);
  const detail = distinct([shortened(change.detail ?? "", 200), ...(change.context ?? [])]).join(
    "; ",
  );
  const name = place ? cellLink(place, "change") : change.id;
  return [changeTag(change.kind), name, change.runner, [statuses, marks], quiet(detail)];
}

function changesView(selection, state) {
  const shown = new Set(matchingCells(selection).map(({ row, runner }) => cellId(row, runner)));
  // A cell that vanished has no row, so only the filters on its name and change can apply to it.
  const matchesVanished = (change) =>
    !locate(change.id) &&
    ["", "any", change.kind].includes(state.changed) &&
    (state.runner.length === 0 || state.runner.includes(change.runner)) &&
    change.id.toLowerCase().includes(state.q.trim().toLowerCase());
  const changes = run.changes.filter((change) => shown.has(change.id) || matchesVanished(change));
  if (changes.length === 0) return h("p", { class: "card" }, "No change matches.");
  const table = (page) =>
    listing(["Change", "Case", "Runner", "Status", "Detail"], page.map(changeRow));
  return h("div", { class: "card" }, paged(changes, 200, table));
}

function changeChips() {
  if (run.since === null) return [];
  const chips = [...groupBy(run.changes, (change) => change.kind)].map(([kind, changes]) => {
    const outcome = CHANGE_OUTCOMES[kind] ?? "no verdict";
    const show = () => go({ ...NO_FILTERS, view: "changes", changed: kind });
    const text = counted(changes.length, ...run.changeNouns[kind]);
    return h(
      "button",
      { "data-outcome": outcome, style: "color: var(--ink)", onclick: show },
      text,
    );
  });
  return [
    chips.length > 0 ? chips : "No changes",
    quiet(`since ${run.since || "the earlier run"}`),
  ];
}

function messageOf({ row, runner }) {
  const holder = h("code");
  loadCell(row, cellId(row, runner)).then((cell) => refill(holder, shortened(cell.message, 300)));
  return holder;
}

// Regressions first, then what no baseline expects: a line for each cause, and for each runner's
// inconclusive cells.
function attention() {
  const cells = matchingCells(select({ ...NO_FILTERS, status: "failed" }));
  const hasRegressed = ({ look }) => look.change === "regression";
  const undecided = matchingCells(select({ ...NO_FILTERS, status: "inconclusive" })).filter(
    ({ look }) => look.undecided,
  );
  const groups = [
    ...byCause(cells.filter(hasRegressed)),
    ...byCause(cells.filter((cell) => cell.look.unexpected && !hasRegressed(cell))),
  ];
  const doubts = [...groupBy(undecided, ({ runner }) => runner.name).values()];
  if (groups.length + doubts.length === 0) return [];
  const describe = ([first, ...others]) => [
    statusLabel(first.look),
    first.runner.name,
    [
      cellLink(first, "attention"),
      others.length > 0 && quiet(` and ${thousands(others.length)} more`),
    ],
    line(tagsOf(first.look), messageOf(first)),
  ];
  const left = groups.length - ATTENTION_ROWS;
  const showAll = () => go({ ...NO_FILTERS, view: "causes" });
  return h(
    "div",
    { class: "card" },
    h("h2", {}, "Needs attention"),
    listing([], [...groups.slice(0, ATTENTION_ROWS), ...doubts].map(describe)),
    left > 0 && link(`and ${counted(left, "more cause")}`, showAll),
  );
}
