// Changes since the earlier run.

const CHANGE_OUTCOMES = {
  regression: "wrong",
  lost: "wrong",
  changed: "broke",
  drift: "broke",
  fix: "pass",
};

function changeRow(change) {
  const place = locate(change.id);
  const statuses = distinct([change.before, change.after]).join(" → ");
  const marks = (change.marks ?? []).map((mark) => [" ", tag(mark, "caveat")]);
  const detail = distinct([shortened(change.detail ?? "", 200), ...(change.context ?? [])]).join(
    "; ",
  );
  const name = place ? cellLink(place, "change") : change.id;
  const look = place && lookAt(place);
  const defect = look?.defect && h("div", {}, defectLink(look.defect, look));
  return [changeTag(change.kind), name, change.runner, [statuses, marks], [defect, quiet(detail)]];
}

function changesView(selection, state) {
  const shown = new Set(matchingCells(selection).map(({ row, runner }) => cellId(row, runner)));
  // A cell that vanished has no row, so only the filters on its name and change can apply to it.
  const matchesVanished = (change) =>
    !locate(change.id) &&
    ["", "any", change.kind].includes(state.changed) &&
    (state.runner.length === 0 || state.runner.includes(change.runner)) &&
    change.id.toLowerCase().includes(state.q.trim().toLowerCase());
  const changes = run.changes.filter((change) => shown.has(change.id) || matchesVanished(change));
  if (changes.length === 0) return h("p", { class: "card" }, "No change matches.");
  const table = (page) =>
    listing(["Change", "Case", "Runner", "Status", "Detail"], page.map(changeRow), "stacks");
  return h("div", { class: "card" }, paged(changes, 200, table));
}

function changeChips() {
  if (run.since === null) return [];
  const chips = [...groupBy(run.changes, (change) => change.kind)].map(([kind, changes]) => {
    const show = () => go({ ...NO_FILTERS, view: "changes", changed: kind });
    const text = counted(changes.length, ...run.changeNouns[kind]);
    return chip(text, CHANGE_OUTCOMES[kind] ?? "no verdict", show);
  });
  return [
    chips.length > 0 ? chips : "No changes",
    quiet(`since ${run.since || "the earlier run"}`),
  ];
}
