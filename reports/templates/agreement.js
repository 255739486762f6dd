// How well a cell agrees with PyTorch on the model's task.

const GATE_OUTCOMES = { met: "pass", "not met": "wrong", "not measured": "no verdict" };

function agreementRow({ title, meaning, value, gates, interval, worst, samples }) {
  const gate = ([name, outcome]) => h("div", {}, signed(GATE_OUTCOMES[outcome], `${name} ${outcome}`));
  return [
    [h("b", {}, title), h("div", {}, quiet(meaning))],
    [value, Object.entries(gates).map(gate)],
    interval,
    samples > 1 ? worst.map((sample) => h("div", {}, sample)) : "",
  ];
}

// `told` has the figures in words, as the terminal prints them.
function agreementPart({ told = [] }) {
  return Object.entries({ reference: "PyTorch", float: "the float model" }).map(([side, whom]) => {
    const own = told.filter((found) => found.against === side);
    if (own.length === 0) return null;
    const samples = counted(Math.max(...own.map((found) => found.samples)), "sample");
    const headings = ["Figure", "Value", "95% interval", "Worst samples"];
    return h(
      "section",
      { "aria-label": `Agreement with ${whom}` },
      h("h3", {}, `Agreement with ${whom} `, quiet(`on ${samples}`)),
      filledListing(headings, own.map(agreementRow), "labelled"),
    );
  });
}
