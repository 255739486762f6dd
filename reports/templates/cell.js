// The panel of one cell: what went wrong, by how much, and what to type next.

const MARK_MEANINGS = {
  simulated: "Evaluated by a simulator. This says nothing of the real runtime's kernels.",
  emulated: "Executed by an emulator, not on real hardware.",
  fallback: "The delegate took none of the graph, so this result says nothing of it.",
  flaky: "The results varied between repeats.",
  override: "The case changes its own tolerance.",
  "by-layers": "The whole model could not tell, so its layers were judged apart.",
  "flat-tolerance": "An operator has no float64 form, so a flat tolerance judged it.",
};
const VERDICT_MEANINGS = {
  inconclusive: "It ran, but a wrong answer would have passed too. This is no verdict.",
  "overwritten-input": "The runtime changed an input that the caller still owns.",
  requirement: "A figure of the model's task misses what was required of it.",
};
const BASELINE_MEANINGS = {
  known: "The baseline expects this result.",
  changed: "The baseline expects a different result.",
  fixed: "The baseline expects a failure that no longer happens.",
};

const section = (title, content) => content && [h("h3", {}, title), content];
const block = (text, style) => text && h("pre", { class: style }, text);
const remark = (label, ...text) => h("p", {}, label, " ", text);
const quoted = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;

function defectRemarks(cell, look) {
  if (cell.cause) return causePart(cell, look);
  return look.findings.map(({ defect, vectors }) => {
    const names = vectors.map(({ name }) => name);
    const faults = cell.vectors.filter(({ name }) => names.includes(name)).map((v) => v.hypothesis);
    const where = look.findings.length > 1 && names.length > 0 && `on ${names.join(", ")}`;
    return h(
      "div",
      { class: "named" },
      remark(quiet(defect === look.defect ? "Defect" : "Also"), defectLink(defect, look)),
      h("p", { class: "quiet aside" }, distinct([defect.id, where]).join(" · ")),
      distinct(faults).map((fault) => remark("PyTorch gives this answer with a fault:", fault)),
    );
  });
}

// The cell as `report --vectors` would store it.
function narrowedCell(cell, look, category) {
  if (!category || cell.vectors.length === 0) return cell;
  const vectors = cell.vectors.filter((vector) => vector.category === category);
  const { status, kind, stage, message } = look.worst ? cell.vectors[look.worst.place] : cell;
  const layers = vectors.some(({ name }) => name === cell.layers_vector) ? cell.layers : [];
  const rerun = `${cell.rerun.replace(/ --vectors [a-z,]+(?=( --layers)?$)/, "")} --vectors ${category}`;
  const { baseline } = look;
  const note = cell.baseline_note && `Over all vectors: ${cell.baseline_note}`;
  const narrower = { vectors, status, kind, stage, message, layers, rerun, baseline };
  return { ...cell, ...narrower, baseline_note: note, isNarrowed: true };
}

function classNotice(whole, category, hasClass) {
  if (!category || whole.vectors.every((vector) => vector.category === category)) return null;
  if (!hasClass)
    return h("p", { class: "notice" }, `This cell has no ${category} vector, so all are shown.`);
  return h(
    "p",
    { class: "notice" },
    `Only ${category} vectors are shown. With all of them, the status is ${verdict(whole)}. `,
    link("Show all vectors", () => go({ vectors: "" })),
  );
}

function remarks(cell, row, look, change) {
  const meaning = VERDICT_MEANINGS[cell.kind ?? cell.status];
  return [
    meaning && h("p", {}, meaning),
    cell.yardstick && h("p", {}, cell.yardstick),
    cell.unmeasured?.map((words) => h("p", { class: "notice" }, `${capitalised(words)}.`)),
    defectRemarks(cell, look),
    look.new && !change && HAS_PAST && remark(newTag(), "The baseline does not list it."),
    change &&
      remark(
        changeTag(change.kind),
        cell.isNarrowed && "Over all vectors: ",
        [`Was ${change.before}`, ...(change.context ?? [])].join("; "),
        ". ",
        change.detail !== cell.message && change.detail,
      ),
    cell.baseline &&
      remark(tag(cell.baseline), BASELINE_MEANINGS[cell.baseline], " ", cell.baseline_note),
    look.marks.map((mark) => remark(tag(mark, "caveat"), MARK_MEANINGS[mark])),
    cell.overrides.map((override) => h("p", { class: "quiet" }, override)),
    isSuspect(row) && remark(suspectTag(), "Suspect the case or its tolerance first."),
  ];
}

// Whether a reader who subtracts the two values gets another number than the error.
function isFromElsewhere({ expected, actual, error }) {
  const difference = Math.abs(Number(expected) - Number(actual));
  const isExact = Math.abs(Number(expected)) < Number.MAX_SAFE_INTEGER;
  return isExact && Number.isFinite(difference) && figure(difference) !== figure(error);
}

function elements(vector) {
  const place = [
    isGiven(vector.step) && `call ${vector.step}`,
    isGiven(vector.output) && `output ${vector.output}`,
  ];
  const wrong =
    vector.wrong_elements > 0 &&
    isGiven(vector.elements) &&
    `${thousands(vector.wrong_elements)} of ${counted(vector.elements, "element")} wrong`;
  const key = vector.worst?.operands?.length > 0 ? "Input" : "Index";
  const others = vector.samples.filter(
    (sample) => String(sample.index) !== String(vector.worst?.index),
  );
  const shown = [vector.worst, ...others].filter(Boolean);
  const rows = shown.map((element) => [
    element.operands?.map(({ value, bits }) => `${figure(value)} (${bits})`).join(", ") ||
      `[${element.index.join(", ")}]`,
    element.expected,
    element.actual,
    figure(element.error),
    figure(element.allowance),
  ]);
  return (
    rows.length > 0 && [
      h(
        "h3",
        {},
        "Expected against actual ",
        quiet(distinct([vector.name, ...place, wrong]).join(" · ")),
      ),
      vector.layer &&
        h(
          "p",
          {},
          ["These are from layer ", layerName(vector.layer), " on PyTorch's inputs, "],
          "not from the model's output. So are the vector's errors, in steps and against its allowance too.",
        ),
      h(
        "div",
        { class: "scrolls" },
        listing(
          [`${key}, worst first`, "Expected", "Actual", "Error", "Allowance"],
          rows,
          "numbers pairs",
        ),
      ),
      h(
        "p",
        { class: "quiet aside" },
        "Expected is PyTorch's value. The allowance is the largest error that still passes. ",
        shown.some(isFromElsewhere) && [
          "The error is not the difference of the two values, since PyTorch rounds too: ",
          "it is measured from the exact result, or from the nearest answer that is also right.",
        ],
      ),
    ]
  );
}

const worstVector = ({ vectors, status, kind }) =>
  vectors.find((vector) => vector.status === status && vector.kind === kind) ?? vectors[0];

// The worst vector's figures head the panel. Older runs store only the first of the three.
function vectorAccuracy(cell, vector) {
  if (hasRatios(vector.accuracy))
    return vector !== worstVector(cell) && `Accuracy: ${ratiosInWords(vector.accuracy)}.`;
  const snr = vector.quantisation_snr_db;
  return isGiven(snr) && `Quantising alone, in PyTorch, gives an SNR of ${figure(snr)} dB.`;
}

function vectorsPart(cell, name) {
  if (cell.vectors.length === 0) return null;
  const holder = h("div");
  const columns = [
    ["Largest error", "max_abs_error"],
    ["Steps", "max_steps"],
    ["ULPs", "max_ulps"],
    ["SNR, dB", "snr_db"],
  ];
  const show = (chosen) =>
    keepingFocus(() => {
      const row = (vector) => [
        h(
          "button",
          {
            class: "link",
            "aria-pressed": String(vector === chosen),
            "data-key": `vector ${vector.name}`,
            onclick: () => show(vector),
          },
          vector.name,
        ),
        vector.category,
        statusLabel(vector),
        ...columns.map(([, field]) => figure(vector[field])),
      ];
      const headings = ["Vector", "Class", "Status", ...columns.map(([heading]) => heading)];
      const accuracy = vectorAccuracy(cell, chosen);
      refill(
        holder,
        section(
          ["Vectors ", quiet("against PyTorch's outputs")],
          filledListing(headings, cell.vectors.map(row), "figures"),
        ),
        chosen.message !== cell.message && block(chosen.message),
        accuracy && h("p", {}, accuracy),
        chosen.notes.map((note) => h("p", { class: "quiet" }, note)),
        elements(chosen),
      );
    });
  show(cell.vectors.find((vector) => vector.name === name) ?? worstVector(cell));
  return holder;
}

function copyButton(what, text, shown) {
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(shown);
    // Where the clipboard is closed to the page, the selection is ready for Ctrl-C.
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    target.textContent = copied ? "Copied" : "Selected";
  };
  return h("button", { class: "plain", "aria-label": `Copy the ${what}`, onclick: copy }, "Copy");
}

function commandRow(label, command) {
  // Lines break between words, never after the dashes of an option.
  const text = block(command.split(/(?<= )/).map((word) => h("span", {}, word)));
  const button = copyButton(`${label} command`, command, text);
  return h("div", { class: "command" }, quiet(label), text, button);
}

function commands(cell, version, change, category) {
  const verbs = cell.verbs[cell.isNarrowed ? category : ""] ?? [];
  const as = (verb) => cell.rerun.replace("runparity run", `runparity ${verb}`);
  const bisect =
    change?.bisect?.map(quoted).join(" ") ??
    `${as("bisect")} --good OLDER_RELEASE --bad ${quoted(version || "THIS_RELEASE")}`;
  return [
    commandRow("Rerun", cell.rerun),
    verbs.includes("explain") && commandRow("Explain", as("explain")),
    (verbs.includes("bisect") || change?.bisect) && commandRow("Bisect", bisect),
  ];
}

const fitPart = ({ fit }) =>
  section("How the file was paired with the model", fit.length > 0 && bullets(fit.map(capitalised)));
const costPart = ({ costs }) => section("Cost", costs && h("p", {}, `${costs}.`));

function logPart(cell) {
  // Encoded and anchored, so that a stored path cannot become another kind of address.
  const href = `./${cell.log.split("/").map(encodeURIComponent).join("/")}`;
  return (
    (cell.log_tail || cell.log) && [
      block(cell.log_tail, "log"),
      cell.log && h("a", { href }, "Open the whole log"),
    ]
  );
}

function facts(cell, runner, host) {
  const { delegation } = cell;
  const entries = {
    operators: cell.ops.join(" "),
    "lowered to": cell.lowered_ops.join(" "),
    recipe: cell.retried ? `${cell.recipe}, after the first was refused` : cell.recipe,
    delegated: delegation && `${delegation.delegated} of ${counted(delegation.total, "node")}`,
    placement: Object.entries(cell.placement)
      .map(([device, count]) => `${count} on ${device}`)
      .join(", "),
    compiled: `${cell.packed ? "packed with other cases" : "alone"}${cell.cached ? ", from the cache" : ""}`,
    export: cell.strict_export && "strict, as the runner took no other",
    declared: runner.declarations.join(", "),
    notes: cell.notes.join(" "),
    tags: cell.tags.join(", "),
    "inputs digest": cell.inputs_digest,
    host,
    seconds: figure(cell.seconds),
  };
  if (cell.vectors.length === 0) delete entries.compiled;
  const given = Object.entries(entries).filter(([, value]) => value);
  return h(
    "dl",
    {},
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

function cellPanel(whole, place, category, vectorName) {
  const { row, runner } = place;
  const ofClass = lookAt(place, category);
  const look = ofClass ?? lookAt(place);
  const cell = narrowedCell(whole, look, ofClass && category);
  const change = look.change && changesById.get(cell.id);
  const { version, host } = runner.environments[cell.environment] ?? {};
  const title = h(
    "h2",
    { id: "cell-title" },
    rowName(row),
    quiet(` on ${runner.name} ${version ?? ""}`),
  );
  return h(
    "div",
    {},
    h("header", {}, title, h("button", { class: "plain", onclick: closeCell }, "Close")),
    classNotice(whole, category, Boolean(ofClass)),
    h(
      "div",
      { class: "verdict", "data-outcome": outcomeOf(cell.status) },
      statusLabel(cell),
      cell.stage && quiet(`at stage ${cell.stage}`),
      block(cell.message),
    ),
    remarks(cell, row, look, change),
    sweepPart(row, runner),
    promotionPart(cell),
    generationPart(cell),
    agreementPart(cell),
    findingsPart(cell),
    layersPart(cell),
    vectorsPart(cell, vectorName),
    section("Error against allowance", errorPlot(cell.vectors)),
    driftPart(cell),
    fitPart(cell),
    costPart(cell),
    section("Commands", commands(cell, version, change, category)),
    section("End of the log", logPart(cell)),
    section("About this cell", facts(cell, runner, host)),
  );
}
