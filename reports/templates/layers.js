// A model's layers: the error that each one adds, apart from the error that has built up.

const SIDES = [
  { side: "own", heading: "Own error, dB", means: "on PyTorch's inputs to the layer" },
  { side: "total", heading: "Total error, dB", means: "with what the layer inherits" },
];
const LOSSLESS_DB = 100;
const NODES_NAMED = 6;
const LAYERS_WITHOUT_FILTER = 12;

// Only those that have figures: a float32 model has no cost of quantising.
function measuredSides(layers, inside) {
  const isMeasured = (side, field) => layers.some((layer) => ratio(layer[side][field]) !== null);
  return SIDES.map((each) => ({
    ...each,
    means: inside ? each.means.replace("PyTorch's", "the file's") : each.means,
    ratios: RATIOS.filter(({ field }) => isMeasured(each.side, field)),
  })).filter(({ ratios }) => ratios.length > 0);
}

// Long names lose the modules that nearly all of them share, such as `model.encoder.`.
function shortNames(layers) {
  const names = layers.map(({ name }) => name);
  if (names.length < 3 || names.every((name) => name.length <= 22)) return names;
  const isShared = (prefix) =>
    names.filter((name) => name.startsWith(prefix)).length > 0.8 * names.length;
  let shared = "";
  for (const word of names[names.length >> 1].split(/(?<=\.)/).slice(0, -1)) {
    if (/^\d/.test(word) || !isShared(shared + word)) break;
    shared += word;
  }
  return names.map((name) => (name.startsWith(shared) ? name.slice(shared.length) : name));
}

function layerChart(layers, sides, onpick, inside) {
  const first = layers.findIndex((layer) => layer.status === "mismatch");
  const labels = shortNames(layers);
  const place = (layer, at) => ({
    label: labels[at],
    outcome: layer.status !== "pass" && outcomeOf(layer.status),
    hint: [
      `${layer.name}: ${verdict(layer)}`,
      ...sides.map(({ side, ratios }) => `${side}: ${ratiosInWords(layer[side], ratios)}`),
    ].join("\n"),
  });
  // The float32 layers of a quantised file would squeeze all the others into one line.
  const shown = (value, field) =>
    inside && field === "delivered_db" && value > LOSSLESS_DB ? Infinity : value;
  const panel = ({ side, heading, means, ratios }) => ({
    title: `${heading}: ${means}`,
    series: ratios.map(({ name, field }) => ({
      style: name,
      values: layers.map((layer) => shown(ratio(layer[side][field]), field)),
    })),
  });
  const prefix = "first wrong: ";
  const flag = first >= 0 && { at: first, prefix, name: labels[first], outcome: "wrong" };
  const summary = `Error in ${counted(layers.length, "layer")}`;
  return decibelChart({
    panels: sides.map(panel),
    places: layers.map(place),
    flag,
    summary: flag ? `${summary}, ${prefix}${layers[first].name}` : summary,
    onpick,
  });
}

function layerKey(layers, sides) {
  const drawn = RATIOS.filter((each) => sides.some(({ ratios }) => ratios.includes(each)));
  const outcomes = distinct(layers.map(({ status }) => status !== "pass" && outcomeOf(status)));
  const band = (outcome) => h("span", { class: "swatch band", "data-outcome": outcome });
  return h(
    "p",
    { class: "key aside" },
    drawn.map(({ name, of }) => h("span", {}, swatch(name), name, drawn.length < 3 && `: ${of}`)),
    outcomes.map((outcome) => h("span", {}, band(outcome), outcome)),
    quiet("Signal to noise: lower means more error."),
  );
}

function shareInWords(layer) {
  const used = allowanceUsed(layer);
  return used !== null && (Number.isFinite(used) ? `${figure(used)}×` : "unbounded");
}

function layerTable(layers, sides) {
  const verdictColumns = [
    ["Allowance used", shareInWords],
    ["Costs, dB", (layer) => isGiven(layer.cost_db) && decibels(layer.cost_db)],
    ["Steps", (layer) => isGiven(layer.max_steps) && figure(layer.max_steps)],
  ].filter(([, written]) => layers.some(written));
  const names = shortNames(layers);
  const ratioCells = (cell) =>
    sides.map(({ side, ratios }) =>
      ratios.map((each, at) => cell(side, each, { class: at === 0 && "opens" })),
    );
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      ["Layer", "Verdict", ...verdictColumns.map(([heading]) => heading)].map((heading, at) =>
        h("th", { rowspan: 2, class: ["name", "status"][at] }, heading),
      ),
      sides.map(({ heading, ratios }) =>
        h(
          "th",
          { colspan: ratios.length, class: "opens side", style: `--span: ${ratios.length}` },
          heading,
        ),
      ),
    ),
    h(
      "tr",
      {},
      ratioCells((_, { name }, style) => h("th", style, name)),
    ),
  );
  const rows = layers.map((layer, at) =>
    h(
      "tr",
      { "data-outcome": outcomeOf(layer.status) },
      h(
        "th",
        { scope: "row", class: "name", title: layer.name },
        layerName(names[at] === layer.name ? layer.name : `…${names[at]}`),
      ),
      h("td", { class: "status" }, signed(outcomeOf(layer.status), layer.status)),
      verdictColumns.map(([, written]) => h("td", { class: "extra" }, written(layer) || "–")),
      ratioCells((side, { field }, style) => h("td", style, decibels(layer[side][field]))),
    ),
  );
  const box = h(
    "div",
    { class: "layers", role: "region", "aria-label": "Table of layers", tabindex: 0 },
    h("table", {}, head, h("tbody", {}, rows)),
  );
  return { box, rows };
}

function layerFilter(layers, rows) {
  const purpose = "Find a layer";
  const words = h("input", { type: "search", "aria-label": purpose, placeholder: purpose });
  const onlyOpen = h("input", { type: "checkbox" });
  const count = h("span", { class: "quiet", role: "status" });
  const apply = () => {
    const wanted = words.value.toLowerCase().split(/\s+/);
    layers.forEach(({ name, module, status }, at) => {
      const text = `${name} ${module}`.toLowerCase();
      const matches = wanted.every((word) => text.includes(word));
      rows[at].hidden = !matches || (onlyOpen.checked && status === "pass");
    });
    const left = rows.filter((row) => !row.hidden).length;
    refill(count, left < rows.length && `${thousands(left)} of ${thousands(rows.length)}`);
  };
  const clear = () => {
    [words.value, onlyOpen.checked] = ["", false];
    apply();
  };
  const label = h("label", {}, onlyOpen, " Hide those that pass");
  return { controls: h("div", { class: "sift", oninput: apply }, words, label, count), clear };
}

function layerDetail(layer) {
  const share = shareInWords(layer);
  const about = distinct([
    layer.module,
    layer.ops.length > 0 && `operators: ${layer.ops.join(", ")}`,
    layer.nodes?.length > 0 && `in the file: ${layer.nodes.slice(-NODES_NAMED).join(", ")}`,
    share && `allowance used: ${share}`,
    isGiven(layer.max_steps) && stepsInWords(layer.max_steps),
  ]);
  return [
    h("p", {}, layerName(layer.name), " ", statusLabel(layer)),
    h("p", { class: "quiet aside" }, about.join(" · ")),
    block(layer.message),
  ];
}

function layersPart({ layers, layers_vector: vector, inside }) {
  if (layers.length === 0) return null;
  const sides = measuredSides(layers, inside);
  const on = vector ? `, on vector ${vector}` : "";
  const { box, rows } = layerTable(layers, sides);
  const filter = layerFilter(layers, rows);
  const detail = h("div", { class: "picked", "aria-live": "polite" });
  let picked = -1;
  const pick = (at) => {
    picked = at;
    rows.forEach((row, number) => row.setAttribute("aria-current", String(number === at)));
    refill(detail, layerDetail(layers[at]));
  };
  const reveal = (at) => {
    if (rows[at].hidden) filter.clear();
    pick(at);
    box.scrollTop = rows[at].offsetTop - box.clientHeight / 2;
  };
  rows.forEach((row, at) => row.addEventListener("click", () => pick(at)));
  box.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    let at = picked + step;
    while (rows[at]?.hidden) at += step;
    if (rows[at]) reveal(at);
  });
  const first = layers.findIndex((layer) => layer.status === "mismatch");
  // The table cannot scroll until it is in the page.
  if (first >= 0) requestAnimationFrame(() => reveal(first));
  const fromChart = (at) => {
    reveal(at);
    box.scrollIntoView({ block: "nearest" });
  };
  return h(
    "section",
    { "aria-label": "By layer" },
    h("h3", {}, "By layer ", quiet(`${counted(layers.length, "layer")}, in the order they run${on}`)),
    sides.length > 0 && [layerKey(layers, sides), layerChart(layers, sides, fromChart, inside)],
    layers.length > LAYERS_WITHOUT_FILTER && filter.controls,
    box,
    detail,
  );
}
