// The largest error in ULPs against the input. Both axes are logarithmic, and mirrored at zero.

const ULP_PLOT = { height: 210, left: 58, right: 12, top: 22, bottom: 36 };
// The axis starts here, and an error below it is drawn on it.
const LEAST_ULPS = 1 / 8;
const ULP_TICKS = [0.5, 2, 10, 100, 1e4, 1e6, 1e8];
const POWER_TICKS = [-14, -7, 0, 4, 10, 16];

function ulpAxis(curves) {
  const errors = curves.flat().filter(isGiven).map(Number);
  const largest = Math.max(2, ...errors.filter(Number.isFinite));
  const most = ULP_TICKS.find((tick) => tick >= largest) ?? ULP_TICKS.at(-1);
  return { most, isBroken: errors.some((error) => error > most) };
}

// Bins without an input leave a gap.
function steps(curve, x, y) {
  const step = (error, bin) =>
    isGiven(error)
      ? `${isGiven(curve[bin - 1]) ? "L" : "M"}${x(bin)} ${y(Number(error))}H${x(bin + 1)}`
      : "";
  return curve.map(step).join("");
}

function ulpPlot(title, curve, reference, edges, { most, isBroken }, width) {
  const box = { ...ULP_PLOT, width };
  const [right, base] = [box.width - box.right, box.height - box.bottom];
  const ceiling = box.top + (isBroken ? 20 : 0);
  const round = (number) => Math.round(number * 10) / 10;
  const x = (bin) => round(box.left + (bin / reference.length) * (right - box.left));
  const height = (error) => Math.log(Math.max(error, LEAST_ULPS) / LEAST_ULPS);
  const y = (error) =>
    error > most ? box.top : round(base - (height(error) / height(most)) * (base - ceiling));
  const level = (error, label) => [
    svg("line", { class: "grid", x1: box.left, x2: right, y1: y(error), y2: y(error) }),
    svg("text", { x: box.left - 6, y: y(error) + 4, "text-anchor": "end" }, label),
  ];
  const mark = (bin, ...label) => [
    svg("line", { class: "grid", x1: x(bin), x2: x(bin), y1: box.top, y2: base }),
    svg("text", { x: x(bin), y: base + 15, "text-anchor": "middle" }, label),
  ];
  const isNarrow = width < 500;
  const powers = POWER_TICKS.filter((power) => !isNarrow || [-7, 0, 10].includes(power));
  const marks = [-1, 1].flatMap((sign) =>
    powers.map((power) => {
      const size = 2 ** power;
      const raised = svg("tspan", { dy: -4, class: "raised" }, String(power).replace("-", "−"));
      const label = power === 0 || power === 4 ? size : ["2", raised];
      return mark(edges.length + sign * edges.indexOf(size), sign < 0 ? "−" : "", label);
    }),
  );
  const levels = ULP_TICKS.filter((tick) => tick <= most && (most < 1e4 || tick !== 2) && (most < 1e6 || tick !== 10));
  return svg(
    "svg",
    {
      class: "plot ulps",
      viewBox: `0 0 ${box.width} ${box.height}`,
      role: "img",
      "aria-label": `${title}: the largest error in ULPs, by input`,
    },
    svg("text", { class: "heading", x: box.left, y: 13 }, title),
    svg("text", { x: box.left - 6, y: 13, "text-anchor": "end" }, "ULPs"),
    level(0, "≤ ⅛"),
    levels.map((tick) => level(tick, tick < 1e4 ? tick : tick.toExponential().replace("+", ""))),
    isBroken && level(Infinity, "more, ∞"),
    mark(edges.length, "0"),
    marks,
    svg("text", { x: (box.left + right) / 2, y: box.height - 4, "text-anchor": "middle" }, "input"),
    svg("path", { class: "reference", d: steps(reference, x, y) }),
    svg("path", { class: "own", d: steps(curve, x, y) }),
  );
}
