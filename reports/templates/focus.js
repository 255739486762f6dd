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

// Redrawing replaces the focused element, so focus moves to the new one with the same key.
function keepingFocus(redraw) {
  const key = document.activeElement?.dataset.key;
  redraw();
  if (key) $(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}
