// The matrix: totals, then suites that open into operators, cases with their dtypes, and vectors.

const ROWS_OPEN_AT_FIRST = 60;
const ROWS_PER_PAGE = 300;
const NOT_NATIVE = ["simulated", "emulated"];
const BAD_NEWS = ["regression", "lost"];

// The groups that the reader has opened or closed.
const toggled = new Map();

const tag = (text, style = "") => h("span", { class: `tag ${style}` }, text);
const changeTag = (kind, text = kind) => tag(text, BAD_NEWS.includes(kind) ? "alarm" : "");
const suspectTag = (text = SUSPECT) => [" ", tag(`⚠ ${text}`, "caveat")];
const verdict = ({ status, kind }) => (kind ? `${status} (${kind})` : status);
const statusLabel = (result) => signed(outcomeOf(result.status), verdict(result));
const line = (...children) => h("span", { class: "line" }, children);

function tagsOf(look) {
  const baseline = look.failed ? { known: "known", changed: "not as known" } : { fixed: "fixed" };
  return [
    look.change && changeTag(look.change),
    baseline[look.baseline] && tag(baseline[look.baseline]),
    look.marks.map((mark) => tag(mark, "caveat")),
  ];
}

function cellStyle(outcome, isUnexpected, marks) {
  const isHatched = marks.some((mark) => mark === "fallback" || NOT_NATIVE.includes(mark));
  return {
    "data-outcome": outcome,
    class: `${isUnexpected ? "unexpected" : ""} ${isHatched ? "hatched" : ""}`,
  };
}

const absent = () => h("td", { class: "absent", "aria-label": "not in this run" }, "–");

function resultCell(row, runner, look, vector) {
  const result = vector ?? look;
  const outcome = outcomeOf(result.status);
  const id = cellId(row, runner);
  const open = () => openCell(id, vector?.name);
  const button = h(
    "button",
    { onclick: open, "data-key": `${id} ${vector?.name ?? ""}`, title: verdict(result) },
    line(signed(outcome, result.kind ?? result.status), !vector && tagsOf(look)),
  );
  return h(
    "td",
    cellStyle(outcome, look.unexpected && isFailure(result.status), look.marks),
    button,
  );
}

function groupCell(totals, toggle, key) {
  if (totals.cells === 0) return absent();
  const present = OUTCOMES.filter((outcome) => totals.outcomes[outcome] > 0);
  const counts = present.map((outcome) => signed(outcome, thousands(totals.outcomes[outcome])));
  const title = present
    .map((outcome) => `${run.headings[outcome]}: ${totals.outcomes[outcome]}`)
    .join(", ");
  const marks = [...totals.marks].filter(([mark]) => !NOT_NATIVE.includes(mark));
  const tags = [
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
  return h("td", { ...cellStyle(worst, totals.unexpected > 0, throughout), style }, button);
}

function bar({ outcomes }) {
  const part = (outcome) =>
    h("span", { class: "fill", "data-outcome": outcome, style: `flex: ${outcomes[outcome]}` });
  return h("div", { class: "bar" }, OUTCOMES.filter((outcome) => outcomes[outcome] > 0).map(part));
}

function totalsBody({ runners, rows }) {
  const totals = runners.map((_, column) => tally(rows, column));
  const tableRow = (heading, content, style) =>
    h(
      "tr",
      { class: style },
      h("th", { scope: "row" }, heading),
      runners.map((runner, column) => h("td", {}, content(runner, totals[column]))),
    );
  const countRow = (outcome) =>
    tableRow(signed(outcome, run.headings[outcome]), (runner, { outcomes }) => {
      const filter = () => go({ status: outcome, runner: [runner.name] });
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

function nodeRow(node, runners) {
  const { key, entry, entries, vector } = node;
  const toggle = () => {
    toggled.set(key, !node.isOpen);
    redrawTree();
  };
  const suspects = vector ? 0 : (entries ?? [entry]).filter(({ row }) => row.suspect).length;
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
    if (entries) return groupCell(tally(entries, column), toggle, `${key} ${runner.name}`);
    const look = entry.cells[column];
    const result = look?.vectors.find(({ name }) => name === vector);
    return !look || (vector && !result) ? absent() : resultCell(entry.row, runner, look, result);
  });
  const style = vector ? "vector" : node.depth === 0 && "suite";
  return h(
    "tr",
    { class: style },
    h("th", { scope: "row", style: `--depth: ${node.depth}` }, heading),
    cells,
  );
}

let redrawTree = () => {};

function matrixView(selection) {
  const { runners, rows } = selection;
  const heading = (runner) =>
    h(
      "th",
      { scope: "col" },
      h("b", {}, runner.name),
      line(
        quiet(runner.version),
        runner.execution.map((mark) => tag(mark, "alarm")),
      ),
    );
  const head = h(
    "thead",
    {},
    h("tr", {}, h("th", { scope: "col" }, h("b", {}, "Case")), runners.map(heading)),
  );
  const tree = h("tbody", { class: "tree" });
  let limit = ROWS_PER_PAGE;
  const showMore = () => {
    limit += 2 * ROWS_PER_PAGE;
    redrawTree();
  };
  const more = h("button", { class: "link more", onclick: showMore });
  redrawTree = () =>
    keepingFocus(() => {
      const nodes = [...visibleNodes(rows)];
      refill(
        tree,
        nodes.slice(0, limit).map((node) => nodeRow(node, runners)),
      );
      more.hidden = nodes.length <= limit;
      more.textContent = `Show more (${counted(nodes.length - limit, "row")} left)`;
    });
  redrawTree();
  const attributes = {
    class: "matrix",
    style: `--runners: ${runners.length}`,
    onkeydown: moveFocus,
  };
  return [h("table", attributes, head, totalsBody(selection), tree), more];
}

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function moveFocus(event) {
  if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [down, right] = STEPS[event.key];
  let cell = event.target.closest("td, th");
  do {
    cell =
      event.currentTarget.rows[cell.parentElement.rowIndex + down]?.cells[cell.cellIndex + right];
  } while (cell && !cell.querySelector("button"));
  cell?.querySelector("button").focus();
}

// Redrawing replaces the focused element, so focus moves to the new one with the same key.
function keepingFocus(redraw) {
  const key = document.activeElement?.dataset.key;
  redraw();
  if (key) $(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}
