// Draws the page from the address.

const VIEWS = {
  answer: answerView,
  defects: defectsView,
  operators: operatorsView,
  matrix: matrixView,
  accuracy: sweepsView,
  changes: changesView,
  runners: () => null,
};
const dialog = $("#cell");
const drawn = { address: null, defect: "" };
let vectorToShow;

function openCell(id, vector) {
  vectorToShow = vector;
  go({ cell: id });
}

const closeCell = () => undo({ cell: "" });

function drawResults(state) {
  const selection = select(state);
  const count = selection.rows.reduce((sum, { matching }) => sum + matching.length, 0);
  const rows = counted(run.rows.length, "row");
  const text = isFiltered(state)
    ? `${counted(count, "cell matches", "cells match")}, in ${thousands(selection.rows.length)} of ${rows}`
    : `${counted(count, "cell")} in ${rows}`;
  refill(
    $("#count"),
    h("span", {}, text),
    clickedFilters(state),
    isFiltered(state) && link("Clear filters", () => go(NO_FILTERS)),
  );
  refill($("#results"), VIEWS[state.view](selection, state));
}

async function drawCell({ cell: id, vectors }) {
  const place = locate(id);
  if (!place) return dialog.close();
  const cell = await loadCell(place.row, id);
  if (readState().cell !== id) return;
  refill(dialog, cellPanel(cell, place, vectors, vectorToShow));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  for (const log of dialog.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
}

function draw() {
  const state = readState();
  const faults = faultsOf(state);
  // Opening a cell or a defect leaves the rest as it is, with its scrolling and its open groups.
  const address = addressOf({ ...state, cell: "", defect: "" });
  const isStale = address !== drawn.address;
  const hasMoved = state.defect !== drawn.defect;
  if (isStale || (hasMoved && !followDefect(state.defect) && state.defect)) {
    showState(state);
    keepingFocus(() => drawResults(state));
    if (hasMoved) followDefect(state.defect);
    restoreScroll();
  }
  for (const night of document.querySelectorAll("a.step")) night.hash = location.hash;
  Object.assign(drawn, { address, defect: state.defect });
  const isHidden = state.view === "defects" && state.defect && !$(".defect[open]");
  if (isHidden && faults.length === 0) faults.push(`The filters hide the defect “${state.defect}”.`);
  refill(
    $("#faults"),
    faults.map((fault) => h("p", { class: "notice" }, fault)),
  );
  drawCell(state);
}

dialog.addEventListener("click", ({ target }) => target === dialog && closeCell());
dialog.addEventListener("close", () => !dialog.open && locate(readState().cell) && closeCell());
addEventListener("hashchange", draw);

fillControls();
refill($("#since"), newsChips(), changeChips());
draw();
