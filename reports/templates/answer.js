// The answer of a check: its table, then one line's worst samples and layers.

const SAMPLES_AT_FIRST = 5;
const SAMPLE_VERDICTS = { pass: "matches", mismatch: "wrong", inconclusive: "no verdict" };
const NAMING_COLUMNS = ["model", "file", "runtime"];

const nameOfLine = ({ texts }) =>
  distinct(texts.filter((_, at) => NAMING_COLUMNS.includes(run.answer.headings[at]))).join(", ");

function answerTable(chosen) {
  const { headings, lines } = run.answer;
  const row = (entry) =>
    entry.texts.map((text, at) => {
      if (headings[at] === "verdict") return signed(outcomeOf(entry.status), text);
      if (at > 0 || lines.length === 1) return text;
      const attributes = { "aria-pressed": String(entry === chosen), "data-key": `line ${entry.cell}` };
      return h("button", { class: "link", onclick: () => go({ line: entry.cell }), ...attributes }, text);
    });
  return filledListing(headings.map(capitalised), lines.map(row), "labelled");
}

function causePart({ cause: [said, command] }, look) {
  const { defect } = look;
  const about = defect && !defect.is_new && link("About this defect", () => showDefect(defect));
  return [said && h("p", { class: "cause" }, said, " ", about), command && commandRow("Explain", command)];
}

// A quantised file's samples are only measured. Its gates give the verdict, on all of them.
function sampleVerdict({ status, kind }, { quantised }) {
  if (kind === "requirement") return signed("wrong", "worst for the gate");
  if (quantised && !isFailure(status)) return "";
  return signed(outcomeOf(status), SAMPLE_VERDICTS[status] ?? status);
}

function samplesPart(cell) {
  if (!cell.vectors.some((vector) => vector.stage === "compare")) return null;
  const samples = cell.worst_first.map((place) => cell.vectors[place]);
  const hasSizes = distinct(samples.map(({ shapes }) => shapes)).length > 1;
  const detail = h("div");
  let chosen = samples[0];
  const pick = (sample, button) => {
    chosen = sample;
    for (const other of list.querySelectorAll("[aria-pressed]"))
      other.setAttribute("aria-pressed", String(other === button));
    describe();
  };
  const describe = () =>
    refill(
      detail,
      chosen.worst && block(chosen.message && `${chosen.name}: ${chosen.message}`),
      !chosen.worst && chosen.message !== cell.message && block(chosen.message),
      chosen.notes.map((note) => h("p", { class: "quiet" }, note)),
      isFailure(chosen.status) &&
        chosen.worst &&
        h("details", {}, h("summary", {}, "Its worst values"), elements(chosen)),
    );
  const row = (sample) => {
    const onclick = ({ currentTarget }) => pick(sample, currentTarget);
    const attributes = { class: "link", "aria-pressed": String(sample === chosen), onclick };
    const hasMore = sample.status !== "pass" || sample.notes.length > 0;
    const { wrong_elements: wrong, elements: all, snr_db: snr } = sample;
    return [
      [
        hasMore ? h("button", attributes, sample.name) : sample.name,
        sample.is_further && quiet(" made to try another size"),
        sample.layer && quiet(" measured in ", layerName(sample.layer)),
      ],
      hasSizes && sample.shapes,
      sampleVerdict(sample, cell),
      wrong > 0 && isGiven(all) && `${thousands(wrong)} of ${thousands(all)}`,
      figure(sample.max_abs_error),
      isGiven(snr) && decibels(snr, " dB"),
    ];
  };
  const headings = ["Sample", "Sizes", "Verdict", "Wrong values", "Largest difference", "Signal to noise"];
  const draw = (shown) => filledListing(headings, shown.map(row), "labelled");
  const list = paged(samples, 25, draw, SAMPLES_AT_FIRST);
  describe();
  const title = samples.length > 1 ? ["Worst samples ", quiet(`of ${thousands(samples.length)}`)] : "The sample";
  return h("section", { "aria-label": "Worst samples" }, h("h3", {}, title), list, detail);
}

// A user's model has its verdict in the answer, and a quantised file has no allowance to be within.
function findingsPart(cell) {
  const worst = worstVector(cell);
  if (hasRatios(worst?.accuracy) || !(run.answer || cell.quantised)) return accuracyPart(cell, worst);
  const found = [beginning(cell), pairing(cell), costliest(cell)].filter(Boolean);
  return section("What the layers show", found.length > 0 && bullets(found));
}

function lineReport(cell, place, entry) {
  return [
    h("h2", {}, nameOfLine(entry)),
    // A message about one sample's values stands with that sample.
    cell.message &&
      !worstVector(cell)?.worst &&
      h("div", { class: "verdict", "data-outcome": outcomeOf(cell.status) }, block(cell.message)),
    cell.yardstick && h("p", {}, cell.yardstick),
    causePart(cell, lookAt(place)),
    cell.baseline && h("p", {}, BASELINE_MEANINGS[cell.baseline], " ", cell.baseline_note),
    generationPart(cell),
    samplesPart(cell),
    findingsPart(cell),
    layersPart(cell),
    promotionPart(cell),
    agreementPart(cell),
    driftPart(cell),
    fitPart(cell),
    costPart(cell),
    section("Notes", cell.notes.length > 0 && bullets(cell.notes.map(capitalised))),
    h("p", {}, link("Open the log, the commands and all other details", () => openCell(cell.id))),
  ];
}

function answerView(_, state) {
  const { lines, first, remarks, terms } = run.answer;
  const chosen = lines.find(({ cell }) => cell === state.line) ?? lines.find(({ cell }) => cell === first);
  const place = locate(chosen.cell);
  const report = h("div", { class: "card report" });
  loadCell(place.row, chosen.cell).then((cell) => refill(report, lineReport(cell, place, chosen)));
  return h(
    "div",
    { id: "answer" },
    h(
      "div",
      { class: "card" },
      answerTable(chosen),
      remarks.map((text) => h("p", {}, text)),
      h("p", { class: "quiet aside" }, terms.join(" "), lines.length > 1 && " Pick a line for its details."),
    ),
    report,
  );
}
