// How far a sequence of calls strays when the runtime gets its own outputs back.

function driftInWords({ calls, snr_db: ratios, parts_at: partsAt }) {
  if (calls === 0) return "It gave no output.";
  const last = ratio(ratios.at(-1));
  const ending = last === Infinity ? "equals PyTorch" : `has ${decibels(last, " dB")}`;
  const facts = [
    isGiven(partsAt) && `first gives another integer than PyTorch at call ${partsAt}`,
    last !== null && `${ending} at call ${calls - 1}, the last`,
  ];
  const otherwise = `gives PyTorch's integers up to call ${calls - 1}`;
  return `It ${distinct(facts).join(", and ") || otherwise}.`;
}

function driftChart({ name, drift }) {
  const values = drift.snr_db.map(ratio);
  if (values.every((value) => value === null)) return null;
  const at = drift.parts_at;
  const title = "PyTorch against the runtime by call, dB";
  const flag = { at, prefix: "another integer: ", name: `call ${at}`, outcome: "no verdict" };
  return decibelChart({
    panels: [{ title, series: [{ style: "runtime", values }] }],
    places: values.map((value, call) => ({
      label: String(call),
      hint: `call ${call}: ${decibels(value, " dB")}`,
    })),
    flag: isGiven(at) && flag,
    summary: `Drift of ${name} over ${counted(values.length, "call")}`,
  });
}

function driftPart({ vectors }) {
  const free = vectors.filter((vector) => vector.drift);
  if (free.length === 0) return null;
  return h(
    "section",
    { "aria-label": "Running free" },
    h("h3", {}, "Running free ", tag("no verdict")),
    h(
      "p",
      { class: "quiet aside" },
      "Here the runtime gets its own outputs back, so its errors build up. ",
      "After a near tie, a correct runtime takes another path too.",
    ),
    free.map((vector) => [
      h("p", {}, quiet(`Vector ${vector.name}: `), driftInWords(vector.drift)),
      driftChart(vector),
    ]),
  );
}
