// How well a cell agrees with PyTorch on the model's task.

function agreementRow(found, told) {
  const gates = Object.entries(found.requirements).map(([gate, isMet]) =>
    h("div", {}, signed(isMet ? "pass" : "wrong", `${gate} ${isMet ? "met" : "not met"}`)),
  );
  return [
    [h("b", {}, told.title), h("div", {}, quiet(told.meaning))],
    [told.value, gates],
    told.interval,
    told.worst.map((sample) => h("div", {}, sample)),
  ];
}

// `told` has the figures in words, as the terminal prints them.
function agreementPart({ agreement = [], told }) {
  return Object.entries({ reference: "PyTorch", float: "the float model" }).map(([side, whom]) => {
    const own = agreement.filter((found) => found.against === side);
    if (own.length === 0) return null;
    const samples = counted(Math.max(...own.map((found) => found.samples)), "sample");
    const rows = own.map((found) => agreementRow(found, told[agreement.indexOf(found)]));
    return h(
      "section",
      { "aria-label": `Agreement with ${whom}` },
      h("h3", {}, `Agreement with ${whom} `, quiet(`on ${samples}`)),
      h(
        "div",
        { class: "scrolls" },
        listing(["Figure", "Value", "95% interval", "Worst samples"], rows),
      ),
    );
  });
}
