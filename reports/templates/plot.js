// Each vector's error as a multiple of its allowance, on a logarithmic axis.

const PLOT = {
  width: 720,
  left: 140,
  right: 90,
  top: 20,
  row: 22,
  bottom: 20,
  lowest: -3,
  highest: 9,
};

function figure(value) {
  if (!isGiven(value)) return "–";
  const number = Number(value);
  if (!Number.isFinite(number) || number === 0) return String(number).replace("Infinity", "∞");
  const isPlain = Math.abs(number) >= 1e-3 && Math.abs(number) < 1e5;
  return isPlain ? String(Number(number.toPrecision(3))) : number.toExponential(2);
}

function allowanceUsed({ allowance_used: used, worst, status, kind }) {
  // None may be drawn as an answer within its allowance.
  if (status === "inconclusive" || ["overwritten-input", "requirement"].includes(kind)) return null;
  if (isGiven(used)) return Number(used);
  if (!worst) return null;
  const share = Number(worst.error) === 0 ? 0 : Number(worst.error) / Number(worst.allowance);
  return status !== "pass" && share < 1 ? null : share;
}

function errorPlot(vectors) {
  const points = vectors
    .map((vector) => ({ vector, used: allowanceUsed(vector) }))
    .filter(({ used }) => used !== null);
  if (points.length === 0) return null;
  const isNarrow = innerWidth < 560;
  const box = isNarrow ? { ...PLOT, width: 360, left: 84, right: 78 } : PLOT;
  const decades = points.map(({ used }) => Math.log10(used)).filter(Number.isFinite);
  const highest = Math.min(PLOT.highest, Math.max(1, ...decades.map(Math.ceil)));
  const end = box.width - box.right;
  const base = PLOT.top + points.length * PLOT.row;
  const x = (decade) => {
    const clamped = Number.isNaN(decade)
      ? highest
      : Math.min(highest, Math.max(PLOT.lowest, decade));
    return box.left + ((clamped - PLOT.lowest) / (highest - PLOT.lowest)) * (end - box.left);
  };
  const tick = (_, step) => {
    const decade = PLOT.lowest + step;
    return [
      svg("line", {
        class: decade === 0 ? "limit" : "grid",
        x1: x(decade),
        x2: x(decade),
        y1: PLOT.top,
        y2: base,
      }),
      decade % (isNarrow ? 3 : highest > 5 ? 2 : 1) === 0 &&
        svg(
          "text",
          { x: x(decade), y: base + 14, "text-anchor": "middle" },
          decade > 3 ? `1e${decade}` : `${Number(`1e${decade}`)}×`,
        ),
    ];
  };
  const point = ({ vector, used }, row) => {
    const [cx, cy] = [x(Math.log10(used)), PLOT.top + (row + 0.5) * PLOT.row];
    const marker =
      vector.status === "pass"
        ? svg("circle", { class: "point", cx, cy, r: 4 })
        : svg("path", { class: "point", d: `M${cx - 6} ${cy}l6 -6l6 6l-6 6z` });
    return svg(
      "g",
      { "data-outcome": outcomeOf(vector.status) },
      svg("text", { class: "label", x: 0, y: cy + 4 }, shortened(vector.name, isNarrow ? 11 : 20)),
      svg("line", { class: "stem", x1: box.left, x2: cx, y1: cy, y2: cy }),
      marker,
      svg(
        "text",
        { class: "label", x: end + 12, y: cy + 4 },
        Number.isFinite(used) ? `${figure(used)}×` : "unbounded",
      ),
    );
  };
  const summary = points
    .map(({ vector, used }) => `${vector.name}: ${figure(used)} times its allowance`)
    .join("; ");
  return svg(
    "svg",
    {
      class: "plot",
      viewBox: `0 0 ${box.width} ${base + PLOT.bottom}`,
      role: "img",
      "aria-label": summary,
    },
    svg("rect", {
      class: "allowed",
      "data-outcome": "pass",
      x: box.left,
      y: PLOT.top,
      width: x(0) - box.left,
      height: base - PLOT.top,
    }),
    svg("text", { x: x(0), y: 13, "text-anchor": "middle" }, "allowance"),
    Array.from({ length: highest - PLOT.lowest + 1 }, tick),
    points.map(point),
  );
}
