// The matrix: totals, then suites that open into operators, cases with their dtypes, and vectors.

const ROWS_OPEN_AT_FIRST = 60;
const ROWS_AT_A_TIME = 60;
const NOT_NATIVE = ["simulated", "emulated"];

// The groups that the reader has opened or closed.
const toggled = new Map();

function cellStyle(outcome, isUnexpected, marks) {
  const isHatched = marks.some((mark) => mark === "fallback" || NOT_NATIVE.includes(mark));
  return {
    "data-outcome": outcome,
    class: `${isUnexpected ? "unexpected" : ""} ${isHatched ? "hatched" : ""}`,
  };
}

const looksIn = (entries, column) => entries.map(({ cells }) => cells[column]);
const absent = () => h("td", { class: "absent", "aria-label": "not in this run" }, "–");

function resultCell({ row, matching }, runner, look, vector) {
  const result = vector ?? look;
  const outcome = outcomeOf(result.status);
  const id = cellId(row, runner);
  const open = () => openCell(id, vector?.name);
  const { defect } = result;
  const name = defect && (defect.is_new ? "uncatalogued" : defect.id);
  const title = distinct([verdict(result), defect?.title]).join(": ");
  const button = h(
    "button",
    { onclick: open, "data-key": `${id} ${vector?.name ?? ""}`, title },
    line(signed(outcome, result.kind ?? result.status), !vector && tagsOf(look)),
    defect && h("small", {}, isGuess(defect, look) && "a guess: ", name),
  );
  const style = cellStyle(outcome, look.unexpected && isFailure(result.status), look.marks);
  return h("td", { ...style, "data-aside": !matching.includes(runner) && "" }, button);
}

// It counts the cells that match. If none does, it counts the others, and stands back.
function groupCell(entries, runner, column, toggle, key) {
  const matching = entries.filter((entry) => entry.matching.includes(runner));
  const totals = tally(looksIn(matching.length > 0 ? matching : entries, column));
  if (totals.cells === 0) return absent();
  const present = OUTCOMES.filter((outcome) => totals.outcomes[outcome] > 0);
  const counts = present.map((outcome) => signed(outcome, thousands(totals.outcomes[outcome])));
  const title = present
    .map((outcome) => `${run.headings[outcome]}: ${totals.outcomes[outcome]}`)
    .join(", ");
  const marks = [...totals.marks].filter(([mark]) => !NOT_NATIVE.includes(mark));
  const tags = [
    totals.new > 0 && newTag(`${thousands(totals.new)} new`),
    [...totals.changes].map(([kind, count]) =>
      changeTag(kind, counted(count, ...run.changeNouns[kind])),
    ),
    marks.map(([mark, count]) => tag(`${thousands(count)} ${mark}`, "caveat")),
  ];
  const throughout = [...totals.marks.keys()].filter(
    (mark) => totals.marks.get(mark) === totals.cells,
  );
  const worst = present.find((outcome) => outcome !== "pass") ?? "pass";
  const button = h("button", { onclick: toggle, title, "data-key": key }, line(counts, tags));
  // The larger the share of the group that has the worst outcome, the deeper the tint.
  const style = `--strength: ${4 + (14 * totals.outcomes[worst]) / totals.cells}%`;
  const rest = { style, "data-aside": matching.length === 0 && "" };
  return h("td", { ...cellStyle(worst, totals.unexpected > 0, throughout), ...rest }, button);
}

function bar({ outcomes }) {
  const part = (outcome) =>
    h("span", { class: "fill", "data-outcome": outcome, style: `flex: ${outcomes[outcome]}` });
  return h("div", { class: "bar" }, OUTCOMES.filter((outcome) => outcomes[outcome] > 0).map(part));
}

function totalsBody({ runners, rows }) {
  const matchingOn = (runner) => rows.filter(({ matching }) => matching.includes(runner));
  const totals = runners.map((runner, column) => tally(looksIn(matchingOn(runner), column)));
  const tableRow = (heading, content, style) =>
    h(
      "tr",
      { class: style },
      h("th", { scope: "row" }, heading),
      runners.map((runner, column) => h("td", {}, content(runner, totals[column]))),
    );
  const countRow = (outcome) =>
    tableRow(signed(outcome, run.headings[outcome]), (runner, { outcomes }) => {
      const filter = () => go({ total: `${outcome}@${runner.name}` });
      const key = `total ${outcome} ${runner.name}`;
      if (outcomes[outcome] === 0) return h("div", { class: "quiet" }, "0");
      return h(
        "button",
        { onclick: filter, "data-key": key },
        h("b", {}, thousands(outcomes[outcome])),
      );
    });
  const caveats = (runner, { marks }) => [
    [...marks].map(([mark, count]) => tag(`${thousands(count)} ${mark}`, "caveat")),
    runner.declarations.map((declaration) => tag(declaration)),
  ];
  return h(
    "tbody",
    { class: "totals" },
    tableRow(
      h("span", {}, "Hardware"),
      (runner) => h("div", { class: "quiet" }, runner.hardware),
      "about",
    ),
    tableRow("", (_, counts) => h("div", {}, bar(counts)), "about"),
    OUTCOMES.map(countRow),
    tableRow(
      h("span", {}, "Marks and declarations"),
      (...of) => h("div", { class: "line" }, caveats(...of)),
      "about",
    ),
  );
}

// The tree's visible nodes, top to bottom. A node has `entries` if it is a group, else one `entry`.
function* visibleNodes(rows) {
  const node = (path, isOpenAtFirst, rest) => {
    const key = JSON.stringify(path);
    return { key, isOpen: toggled.get(key) ?? isOpenAtFirst, ...rest };
  };
  function* caseNodes(entry, depth, label) {
    const vectors = groupBy(
      entry.cells.flatMap((look) => look?.vectors ?? []),
      (vector) => vector.name,
    );
    const leaf = node([entry.row.id, "vectors", ""], false, {
      entry,
      depth,
      label,
      opens: vectors.size > 1,
    });
    yield leaf;
    if (!leaf.isOpen || !leaf.opens) return;
    for (const [name, [{ category }]] of vectors) {
      yield {
        entry,
        depth: depth + 1,
        key: JSON.stringify([entry.row.id, "vector", name, ""]),
        vector: name,
        label: [name, name !== category && quiet(` ${category}`)],
      };
    }
  }
  const dtype = ({ row }) => row.dtype !== "native" && quiet(` ${row.dtype}`);
  for (const [suite, inSuite] of groupBy(rows, ({ row }) => row.suite)) {
    const top = node([suite], true, { entries: inSuite, depth: 0, label: suite });
    yield top;
    if (!top.isOpen) continue;
    for (const [family, entries] of groupBy(inSuite, ({ row }) => row.family)) {
      if (entries.length > 1) {
        const group = node([suite, family], rows.length <= ROWS_OPEN_AT_FIRST, {
          entries,
          depth: 1,
          label: family,
        });
        yield group;
        if (!group.isOpen) continue;
      }
      for (const entry of entries)
        yield* caseNodes(entry, entries.length > 1 ? 2 : 1, [entry.row.name, dtype(entry)]);
    }
  }
}

function nodeRow(node, runners, redraw) {
  const { key, entry, entries, vector } = node;
  const toggle = () => {
    toggled.set(key, !node.isOpen);
    redraw();
  };
  const suspects = vector ? 0 : (entries ?? [entry]).filter(({ row }) => isSuspect(row)).length;
  const warning = entries
    ? `${thousands(suspects)} ${suspects === 1 ? SUSPECT : "fail on every runner"}`
    : SUSPECT;
  const label = [node.label, suspects > 0 && suspectTag(warning)];
  const heading =
    entries || node.opens
      ? h(
          "button",
          { onclick: toggle, "aria-expanded": String(node.isOpen), "data-key": key },
          label,
        )
      : h("span", { class: "leaf" }, label);
  const cells = runners.map((runner, column) => {
    if (entries) return groupCell(entries, runner, column, toggle, `${key} ${runner.name}`);
    const look = entry.cells[column];
    const result = look?.vectors.find(({ name }) => name === vector);
    return !look || (vector && !result) ? absent() : resultCell(entry, runner, look, result);
  });
  const style = vector ? "vector" : node.depth === 0 && "suite";
  return h(
    "tr",
    { class: style },
    h("th", { scope: "row", style: `--depth: ${node.depth}` }, heading),
    cells,
  );
}

function runnerHeading(runner) {
  return h(
    "th",
    { scope: "col" },
    h("b", {}, runner.name),
    line(
      quiet(runner.version),
      runner.execution.map((mark) => tag(mark, "alarm")),
    ),
  );
}

function matrixView(selection) {
  const { runners, rows } = selection;
  const head = h(
    "thead",
    {},
    h("tr", {}, h("th", { scope: "col" }, h("b", {}, "Case")), runners.map(runnerHeading)),
  );
  const tree = h("tbody", { class: "tree" });
  const end = h("div", { class: "end" });
  let limit = ROWS_AT_A_TIME;
  let drawn = new Map();
  // Rows that stay are left in place, so opening a group costs the same however far down it is.
  const redraw = () =>
    keepingFocus(() => {
      const nodes = [...visibleNodes(rows)];
      const before = drawn;
      drawn = new Map(
        nodes.slice(0, limit).map((node) => {
          const key = `${node.key} ${node.isOpen}`;
          return [key, before.get(key) ?? nodeRow(node, runners, redraw)];
        }),
      );
      for (const [key, row] of before) if (!drawn.has(key)) row.remove();
      [...drawn.values()].forEach(
        (row, place) => row.parentNode || tree.insertBefore(row, tree.rows[place]),
      );
      nearEnd.disconnect();
      if (nodes.length > limit) nearEnd.observe(end);
    });
  const extend = ([{ isIntersecting }]) => {
    if (!isIntersecting) return;
    limit += ROWS_AT_A_TIME;
    redraw();
  };
  const nearEnd = new IntersectionObserver(extend, { rootMargin: "800px" });
  redraw();
  const attributes = { class: "matrix", onkeydown: moveFocus };
  const table = h("table", attributes, head, totalsBody(selection), tree);
  return h("div", { class: "frame", style: `--columns: ${runners.length}` }, table, end);
}
