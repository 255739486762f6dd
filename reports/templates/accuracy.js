// The top of a model's cell: whether it differs from its reference, who gains, and where it begins.

const RATIOS = [
  { name: "quantising", says: "The cost of quantising", of: "float model against reference" },
  { name: "runtime", says: "The runtime's own fault", of: "reference against runtime" },
  { name: "delivered", says: "What you get", of: "float model against runtime" },
].map((each) => ({ ...each, field: `${each.name}_db` }));

const hasRatios = (accuracy) => RATIOS.some(({ field }) => ratio(accuracy?.[field]) !== null);
const swatch = (name) => h("span", { class: `swatch ${name}` });
const ratiosInWords = (accuracy, ratios = RATIOS) =>
  ratios.map(({ name, field }) => `${name} ${decibels(accuracy[field], " dB")}`).join(", ");
const stepsInWords = (steps) => `${figure(steps)} ${Number(steps) === 1 ? "step" : "steps"}`;

const COSTLIEST_NAMED = 3;

// Lines break after the dots of a long name.
const layerName = (name) =>
  h(
    "code",
    {},
    name.split(/(?<=\.)/).map((word) => [word, h("wbr")]),
  );

function agreement(vector) {
  const say = (what, ...rest) => ["The deployed program ", h("b", {}, what), rest];
  if (vector.status === "mismatch" && !["overwritten-input", "requirement"].includes(vector.kind))
    return say("differs from its reference", vector.layer ? ". Only its layers show it." : ".");
  if (vector.status === "inconclusive")
    return say("may or may not differ", " from its reference: this vector cannot tell.");
  if (vector.status !== "pass") return null;
  if (ratio(vector.accuracy?.runtime_db) === Infinity) return say("equals its reference", ".");
  const where = vector.by_parts ? "layer by layer" : "within the allowance";
  return say("agrees with its reference", `, ${where}.`);
}

function nearness({ accuracy }) {
  const [reference, delivered] = [accuracy?.quantising_db, accuracy?.delivered_db].map(ratio);
  if (reference === null || delivered === null) return null;
  const both = `${decibels(delivered, " dB")} against ${decibels(reference, " dB")}`;
  const say = (how, than) => ["It is ", h("b", {}, how), ` ${than} its reference is: ${both}.`];
  if (!(Math.abs(delivered - reference) > run.clearDb))
    return say("about as near the float model", "as");
  return say(`${delivered > reference ? "nearer" : "further from"} the float model`, "than");
}

function beginning({ layers, status, inside }) {
  if (layers.length === 0) return null;
  const whose = inside ? "the file's" : "PyTorch's";
  const wrong = layers.filter((layer) => layer.status === "mismatch");
  const share = (count) => `${thousands(count)} of ${counted(layers.length, "layer")}`;
  if (wrong.length > 0) {
    // A report of one class of vector keeps the layers of the whole cell.
    const lead = status === "mismatch" ? "The difference" : "On another vector, a difference";
    return [
      [`${lead} `, h("b", {}, "begins in layer ", layerName(wrong[0].name)), ". "],
      `On ${whose} own inputs, ${share(wrong.length)} ${wrong.length === 1 ? "is" : "are"} wrong.`,
    ];
  }
  const passed = layers.filter((layer) => layer.status === "pass").length;
  const isBetween = status === "mismatch" && passed === layers.length && !inside;
  return [
    h("b", {}, passed === layers.length ? "No layer is wrong" : "No layer is shown to be wrong"),
    ` on ${whose} own inputs: ${share(passed)} ${passed === 1 ? "passes" : "pass"}.`,
    isBetween && " Suspect what lies between them: fusion, memory or state.",
  ];
}

function costliest({ layers }) {
  const costly = layers
    .filter((layer) => Number.isFinite(ratio(layer.cost_db)))
    .sort((one, other) => one.cost_db - other.cost_db)
    .slice(0, COSTLIEST_NAMED);
  const named = ({ name, cost_db: cost }, at) => [
    at > 0 && ", ",
    layerName(name),
    ` (${decibels(cost, " dB")})`,
  ];
  if (costly.length === 0) return null;
  return ["These ", h("b", {}, "cost the output most"), ", each by itself: ", costly.map(named), "."];
}

function unquantising({ unquantising: advice }) {
  if (!advice?.is_confirmed) return null;
  return [
    ["It ", h("b", {}, `meets its gates with ${counted(advice.layers.length, "layer")} unquantised`)],
    [`: ${advice.figures.join(", ")}. Exclude `, h("code", {}, JSON.stringify(advice.nodes)), "."],
  ];
}

function pairing({ inside }) {
  if (!inside) return null;
  const count = `${thousands(inside.paired)} of ${thousands(inside.total)}`;
  const both = `${decibels(inside.plain_db, " dB")} plain, ${decibels(inside.tapped_db, " dB")} tapped`;
  const change = {
    cures: ` Its error vanishes when its inner tensors are exposed (${both}): suspect the runtime's fusion of operators, or its reuse of buffers.`,
    spoils: ` Exposing its inner tensors makes it worse (${both}), so no layer is blamed.`,
  }[inside.tapping];
  return [h("b", {}, count), " products, convolutions and norms were found in the file.", change];
}

function largestStep({ max_steps: steps, layer }) {
  if (!(Number(steps) > 0)) return null;
  return [
    ["The largest error is ", h("b", {}, stepsInWords(steps)), " of the quantised output"],
    [layer && [" of ", layerName(layer)], "."],
  ];
}

function ratioTiles(accuracy) {
  const tile = ({ name, field, says, of }) =>
    h(
      "div",
      { class: "tile" },
      h("span", {}, swatch(name), name),
      h("b", {}, decibels(accuracy[field], " dB")),
      h("span", {}, says),
      quiet(of),
    );
  return [
    h("div", { class: "tiles" }, RATIOS.map(tile)),
    h(
      "p",
      { class: "quiet aside" },
      "Signal-to-noise ratios: higher is better, and 20 dB more is a tenth of the error. ",
      "The reference is PyTorch on the quantised or narrowed model.",
    ),
  ];
}

function accuracyPart(cell, vector) {
  if (!vector || !(hasRatios(vector.accuracy) || cell.layers.length > 0)) return null;
  const findings = [agreement(vector), nearness(vector), beginning(cell), largestStep(vector)];
  findings.push(pairing(cell), costliest(cell), unquantising(cell));
  return h(
    "section",
    { "aria-label": "Accuracy" },
    h("h3", {}, "Accuracy ", quiet(`on vector ${vector.name}`)),
    h(
      "ul",
      { class: "findings" },
      findings.filter(Boolean).map((finding) => h("li", {}, finding)),
    ),
    hasRatios(vector.accuracy) && ratioTiles(vector.accuracy),
  );
}
