// The accuracy of swept functions: a table with the runners side by side, and plots.

const SWEEPS_AT_A_TIME = 200;
const STEP_NAMES = ["0", "1", "2", "3–10", "11–100", "more"];
let sweepTable;

// Draws into an element that is returned at once, since the table must be inflated first.
function withSweeps(draw) {
  const holder = h("div");
  if (!$("#sweeps").textContent) return holder;
  sweepTable ??= inflated($("#sweeps")).then(JSON.parse);
  sweepTable.then((table) => refill(holder, draw(table)));
  return holder;
}

function ulpFacts(entry) {
  const step = (count, at) =>
    count > 0 && h("span", { class: "step" }, quiet(`${STEP_NAMES[at]}: `), thousands(count));
  const facts = {
    inputs: entry.inputs,
    "largest error": [h("b", {}, entry.largest), entry.worst && quiet(` for ${entry.worst}`)],
    "correctly rounded": entry.share,
    "inputs by ULPs off": entry.histogram.map(step),
    "inexact, counted apart": entry.apart,
    "within its allowance": entry.valid !== "-" && entry.valid,
  };
  const given = Object.entries(facts).filter(([, value]) => value);
  return h("dl", {}, given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

function sweepDetails(sweep, runners, edges, width) {
  const measured = runners
    .map((runner) => ({ runner, ...sweep.runners[runner.name] }))
    .filter(({ curve }) => curve);
  const axis = ulpAxis([sweep.pytorch, ...measured].map(({ curve }) => curve));
  const plot = (title, curve) => ulpPlot(title, curve, sweep.pytorch.curve, edges, axis, width);
  const figures = measured.map(({ runner, ...entry }) => {
    const title = [runner.name, ...runner.execution].join(", ");
    return h("div", {}, plot(title, entry.curve), ulpFacts(entry));
  });
  return h(
    "div",
    { class: "swept" },
    h(
      "p",
      { class: "key" },
      h("span", { class: "runtime" }, h("span", { class: "swatch" }), "the runner"),
      h("span", { class: "quantising" }, h("span", { class: "swatch" }), "PyTorch"),
      quiet("Each step is the largest error in a range of the first operand."),
    ),
    h(
      "div",
      { class: "ulp-plots" },
      figures,
      h("div", {}, runners.length > 1 ? plot("PyTorch", []) : h("b", {}, "PyTorch"), ulpFacts(sweep.pytorch)),
    ),
  );
}

function ulpCell(entry) {
  const place = entry && locate(entry.cell);
  if (!place) return h("td", {}, quiet("–"));
  const look = lookAt(place);
  const isJudged = entry.curve && ["pass", "mismatch"].includes(look.status);
  const button = h(
    "button",
    { onclick: () => openCell(entry.cell), title: verdict(look), "data-key": `ulps ${entry.cell}` },
    signed(look.outcome, isJudged ? entry.largest : look.status),
    isJudged && h("small", {}, entry.share),
    look.marks
      .filter((mark) => !place.runner.execution.includes(mark))
      .map((mark) => tag(mark, "caveat")),
  );
  return h("td", { "data-outcome": look.outcome }, button);
}

function sweepRow(sweep, runners, edges, isOpen) {
  const details = h("td", { colspan: 3 + runners.length });
  const below = h("tr", { class: "opened" }, details);
  const show = (open) => {
    toggle.setAttribute("aria-expanded", open);
    below.hidden = !open;
    if (open) refill(details, sweepDetails(sweep, runners, edges, innerWidth < 700 ? 400 : 600));
  };
  const toggle = h(
    "button",
    { class: "link", onclick: () => show(below.hidden), "data-key": `sweep ${sweep.rows[0]}` },
    sweep.name,
    quiet(` ${sweep.dtype}`),
  );
  show(isOpen);
  const { inputs, largest, share } = sweep.pytorch;
  return [
    h(
      "tr",
      {},
      h("th", { scope: "row" }, toggle),
      h("td", { class: "quiet" }, inputs),
      h("td", {}, largest, h("small", {}, share)),
      runners.map(({ name }) => ulpCell(sweep.runners[name])),
    ),
    below,
  ];
}

function sweepsView({ rows, runners }) {
  const selected = new Set(rows.map(({ row }) => row.id));
  const heading = (...children) => h("th", { scope: "col" }, children);
  const head = [
    ["Function", "Inputs", "PyTorch"].map((text) => heading(text)),
    runners.map((runner) => heading(runner.name, " ", executionTags(runner))),
  ];
  const table = ({ rows: all, edges }) => {
    const sweeps = all.filter((sweep) => sweep.rows.some((id) => selected.has(id)));
    if (sweeps.length === 0) return h("p", { class: "card" }, "No swept function matches.");
    const row = (sweep) => sweepRow(sweep, runners, edges, sweeps.length <= 3);
    return paged(sweeps, SWEEPS_AT_A_TIME, (shown) =>
      h(
        "div",
        { class: "card" },
        h("table", { class: "sweeps" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, shown.map(row))),
      ),
    );
  };
  return [
    h(
      "p",
      { class: "explains" },
      "The largest error in ULPs, then the share of results that are correctly rounded. ",
      "A correctly rounded function has at most 0.5. Subnormals, NaN and infinity are counted apart. ",
      "The sign is the verdict, which goes by the allowance. Click a function for its plots.",
    ),
    withSweeps(table),
  ];
}

function sweepPart(row, runner) {
  return withSweeps(({ rows, edges }) => {
    const sweep = rows.find((one) => one.rows.includes(row.id));
    if (!sweep?.runners[runner.name]?.curve) return null;
    const title = sweep.rows.length > 1 ? `Errors in ULPs, over all of ${sweep.name}` : "Errors in ULPs";
    return section(title, sweepDetails(sweep, [runner], edges, innerWidth < 700 ? 400 : 720));
  });
}
