// What can be used on one runner: a row for each operator, and a column for each dtype.

const OPERATORS_AT_A_TIME = 500;
const DTYPE_ORDER = "float32 float16 bfloat16 float64 int64 int32 int16 int8 uint8 bool".split(" ");
// Worst first, each with its outcome. A fallback's pass says nothing of the delegate.
const USES = {
  wrong: "wrong",
  broke: "broke",
  declined: "declined",
  imprecise: "wrong",
  edge: "wrong",
  "no verdict": "no verdict",
  "not run": "no verdict",
  fallback: "no verdict",
  works: "pass",
};
const NOT_RUN = ["skipped", "incomplete", "compiled"];

function useOf(look) {
  if (NOT_RUN.includes(look.status)) return "not run";
  if (look.outcome === "pass") return look.marks.includes("fallback") ? "fallback" : "works";
  if (look.outcome !== "wrong") return look.outcome;
  const ordinary = look.vectors.filter(({ category }) => category === "ordinary");
  const failed = ordinary.filter(({ status }) => isFailure(status));
  const isFaulted = look.vectors.some(({ status }) => status === "mismatch");
  // "Edge" vouches for ordinary inputs, so one of them must have passed.
  if (isFaulted && failed.length === 0 && ordinary.some(({ status }) => status === "pass"))
    return "edge";
  return failed.length > 0 && failed.every(({ kind }) => kind === "precision") ? "imprecise" : "wrong";
}

function usage(cells) {
  const byUse = groupBy(cells, ({ look }) => useOf(look));
  const use = Object.keys(USES).find((name) => byUse.has(name));
  return { cells, use, count: byUse.get(use).length };
}

function usageCell({ cells, use, count }, operator, runner) {
  const [{ row }] = cells;
  const { marks, unexpected, new: fresh } = tally(cells.map(({ look }) => look));
  const caveats = [...marks.keys()].filter((mark) => mark !== use && !runner.execution.includes(mark));
  const filters = { view: "matrix", op: operator, dtype: row.dtype, runner: [runner.name] };
  const open = () =>
    cells.length === 1 ? openCell(cellId(row, runner)) : go({ ...ONLY_CLASS, ...filters });
  const defects = distinct(cells.map(({ look }) => look.defect?.title));
  const title = [`${use}: ${count} of ${counted(cells.length, "case")}`, ...marks.keys(), ...defects];
  const button = h(
    "button",
    { onclick: open, title: title.join("\n"), "data-key": `use ${operator} ${row.dtype}` },
    line(
      signed(USES[use], use),
      count < cells.length && h("small", {}, `${count}/${cells.length}`),
      fresh > 0 && newTag("new"),
      caveats.map((mark) => tag(mark, "caveat")),
    ),
  );
  const style = cellStyle(USES[use], HAS_PAST && unexpected > 0, [...marks.keys()]);
  return h("td", { ...style, "data-use": use }, button);
}

// The filters choose operators. Each verdict covers all its cases, or a hidden failure would
// leave a pass.
function usages(selection, state, runner) {
  const matching = selection.rows.filter((entry) => entry.matching.includes(runner));
  const chosen = new Set(matching.map(({ row }) => operatorOf(row)));
  const everything = { ...NO_FILTERS, vectors: state.vectors, dtype: state.dtype };
  const cells = matchingCells(select({ ...everything, runner: [runner.name] }));
  return [...groupBy(cells, ({ row }) => operatorOf(row))]
    .filter(([name]) => chosen.has(name))
    .map(([name, own]) => {
      const byDtype = [...groupBy(own, ({ row }) => row.dtype)];
      const dtypes = new Map(byDtype.map(([dtype, cases]) => [dtype, usage(cases)]));
      // Internal operators and cases of several go last: few readers look for them.
      return { name, dtypes, part: own[0].row.operator ? Number(name.startsWith("_")) : 2 };
    })
    .sort((a, b) => a.part - b.part || a.name.localeCompare(b.name, "en"));
}

function operatorTable(operators, runner) {
  const place = (dtype) => DTYPE_ORDER.indexOf(dtype) + 1 || Infinity;
  const dtypes = distinct(operators.flatMap((operator) => [...operator.dtypes.keys()]));
  dtypes.sort((a, b) => place(a) - place(b));
  const heading = (dtype) => {
    const uses = operators.map((operator) => operator.dtypes.get(dtype)?.use).filter(Boolean);
    const judged = uses.filter((use) => !["not run", "no verdict"].includes(use));
    const working = judged.filter((use) => use === "works").length;
    const open = uses.length - judged.length;
    const shares = [
      judged.length > 0 && h("small", {}, `${thousands(working)} of ${thousands(judged.length)} work`),
      open > 0 && h("small", {}, `${thousands(open)} with no verdict`),
    ];
    return h("th", { scope: "col" }, h("b", {}, dtype), shares);
  };
  const operatorRow = ({ name, dtypes: found }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, h("span", {}, name)),
      dtypes.map((dtype) => (found.has(dtype) ? usageCell(found.get(dtype), name, runner) : absent())),
    );
  return paged(operators, OPERATORS_AT_A_TIME, (shown) =>
    h(
      "div",
      { class: "frame operators", style: `--columns: ${dtypes.length}` },
      h(
        "table",
        { class: "matrix", onkeydown: moveFocus },
        h("thead", {}, h("tr", {}, runnerHeading(runner), dtypes.map(heading))),
        h("tbody", {}, shown.map(operatorRow)),
      ),
    ),
  );
}

function operatorsView(selection, state) {
  const [runner] = selection.runners;
  const operators = usages(selection, state, runner);
  const pick = (one) => {
    const show = () => go({ runner: [one.name], total: "" });
    return choice([one.name, executionTags(one)], one === runner, show, one.name);
  };
  const scope = state.vectors ? ` on ${state.vectors} vectors` : "";
  return [
    h("div", { class: "chips" }, run.runners.map(pick)),
    h(
      "p",
      { class: "explains" },
      [h("b", {}, "works"), `: every case passed${scope}. `],
      [h("b", {}, "edge"), ": right on ordinary inputs, wrong on others, such as NaN. "],
      [h("b", {}, "fallback"), ": passed without the delegate. "],
      [h("b", {}, "1/3"), ": in one case of three. ", h("b", {}, "–"), ": not tried. "],
      runner.declarations.map((declaration) => [tag(declaration), " "]),
    ),
    operators.length > 0
      ? operatorTable(operators, runner)
      : h("p", { class: "card" }, `No operator matches on ${runner.name}.`),
  ];
}
