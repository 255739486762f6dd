// Moving about by keyboard.

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function moveFocus(event) {
  if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [down, right] = STEPS[event.key];
  let cell = event.target.closest("td, th");
  do {
    cell =
      event.currentTarget.rows[cell.parentElement.rowIndex + down]?.cells[cell.cellIndex + right];
  } while (cell && !cell.querySelector("button"));
  cell?.querySelector("button").focus();
}

// A browser takes a cell for visible when a corner of it is, even behind the headings that stay.
function uncover(cell) {
  const frame = cell.closest(".frame");
  const box = () => cell.getBoundingClientRect();
  cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (cell.cellIndex > 0) {
    const name = cell.parentElement.cells[0].getBoundingClientRect();
    frame.scrollBy(Math.min(0, box().left - name.right), 0);
  }
  const heading = frame.querySelector("thead th");
  for (const scroller of [frame, window])
    scroller.scrollBy(0, Math.min(0, box().top - heading.getBoundingClientRect().bottom));
}

let isKeyDown = false;
addEventListener("keydown", ({ key }) => (isKeyDown = key === "Tab" || key in STEPS), true);
for (const type of ["keyup", "pointerdown"]) addEventListener(type, () => (isKeyDown = false), true);
addEventListener("focusin", ({ target }) => {
  const cell = isKeyDown && target.closest(".frame tbody :is(td, th)");
  if (cell) uncover(cell);
});

// Redrawing replaces the focused element, so focus moves to the new one with the same key.
function keepingFocus(redraw) {
  const key = document.activeElement?.dataset.key;
  redraw();
  if (key) $(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}
