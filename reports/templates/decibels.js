// Signal-to-noise ratios along a model's layers or a sequence's calls: as text, and as a chart.

const CHART = { left: 44, right: 10, title: 22, lane: 20, height: 104, gap: 12, letter: 6.6 };

// Infinities and NaN arrive as strings.
const ratio = (value) => (isGiven(value) && !Number.isNaN(Number(value)) ? Number(value) : null);

function decibels(value, unit = "") {
  const number = ratio(value);
  if (number === null) return "–";
  if (number === Infinity) return "exact";
  return `${number === -Infinity ? "-∞" : number.toFixed(1)}${unit}`;
}

// Both ends of a dotted name tell it from its neighbours.
function abridged(text, length) {
  if (text.length <= length) return text;
  const head = Math.floor((length - 1) / 2);
  return `${text.slice(0, head)}…${text.slice(head + 1 - length)}`;
}

// The infinities get lanes of their own, above and below the axis, where there are any.
function decibelAxis(values) {
  const finite = values.filter(Number.isFinite);
  const least = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const most = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  const step = [5, 10, 20, 50, 100, 200, 500].find((size) => most - least <= 4 * size) ?? 2000;
  const low = Math.floor(least / step) * step;
  const high = Math.max(low + step, Math.ceil(most / step) * step);
  const ticks = [];
  for (let tick = low; finite.length > 0 && tick <= high; tick += step) ticks.push(tick);
  const lanes = [Infinity, -Infinity].filter((lane) => values.includes(lane));
  const top = lanes.includes(Infinity) ? CHART.lane : 6;
  const bottom = top + (finite.length > 0 ? CHART.height : 0);
  const y = (value) => {
    if (Number.isFinite(value)) return top + ((high - value) / (high - low)) * CHART.height;
    return value > 0 ? 6 : bottom + CHART.lane - 6;
  };
  const height = bottom + (lanes.includes(-Infinity) ? CHART.lane : 6);
  return { y, ticks: [...ticks, ...lanes], height };
}

// A missing figure breaks the line. Each dot is a stroke of no length, so one path holds them all.
function trace(style, points, isDense) {
  const joined = points.map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point}` : ""));
  const isAlone = (at) => !points[at - 1] && !points[at + 1];
  const dots = points.map((point, at) => (point && (!isDense || isAlone(at)) ? `M${point}h0` : ""));
  return svg(
    "g",
    { class: `trace ${style}` },
    svg("path", { d: joined.join("") }),
    svg("path", { class: "dots", d: dots.join("") }),
  );
}

function chartPanel({ title, series }, axis, { x, width, isDense }) {
  const tick = (value) => {
    const y = axis.y(value);
    const style = Number.isFinite(value) ? "grid" : "grid lane";
    return [
      svg("line", { class: style, x1: CHART.left, x2: width - CHART.right, y1: y, y2: y }),
      svg(
        "text",
        { x: CHART.left - 6, y: y + 4, "text-anchor": "end" },
        Number.isFinite(value) ? value : decibels(value),
      ),
    ];
  };
  const point = (value, at) => value !== null && `${x(at).toFixed(1)} ${axis.y(value).toFixed(1)}`;
  return [
    svg("text", { class: "label heading", x: 0, y: -7 }, title),
    axis.ticks.map(tick),
    series.map(({ style, values }) => trace(style, values.map(point), isDense)),
  ];
}

// As many as there is room for. Names that do not fit side by side are slanted.
function placeLabels(labels, top, { x, pitch }) {
  const isSlanted = labels.some(({ length }) => length > 4 && length * CHART.letter > pitch - 8);
  const every = pitch >= (isSlanted ? 18 : 30) ? 1 : Math.ceil(44 / pitch);
  const lengths = [];
  const texts = labels.map((label, at) => {
    if (at % every !== 0) return null;
    if (!isSlanted) return svg("text", { x: x(at), y: top + 12, "text-anchor": "middle" }, label);
    const room = Math.floor(x(at) / Math.cos(Math.PI / 3) / CHART.letter);
    // Where only some are named, the start of a name tells the depth.
    const text = (every > 1 ? shortened : abridged)(label, Math.min(every > 1 ? 16 : 24, room));
    lengths.push(text.length);
    const transform = `translate(${x(at) + 3} ${top + 6}) rotate(-60)`;
    return svg("text", { class: "name", transform, "text-anchor": "end" }, text);
  });
  return { texts, height: 18 + Math.max(0, ...lengths) * CHART.letter * Math.sin(Math.PI / 3) };
}

function chartFlag({ at, prefix, name, outcome }, bottom, { x, width }) {
  const text = prefix + abridged(name, Math.floor(width / CHART.letter) - prefix.length - 1);
  const half = (text.length * CHART.letter) / 2;
  const middle = Math.max(half, Math.min(width - half, x(at)));
  return svg(
    "g",
    { class: "flag", "data-outcome": outcome },
    svg("text", { x: middle, y: 12, "text-anchor": "middle" }, text),
    svg("line", { x1: x(at), x2: x(at), y1: 17, y2: bottom }),
  );
}

// `panels` stand above each other on one scale. `places` are what lies along them.
function drawChart({ panels, places, flag, summary, onpick }, width) {
  const pitch = (width - CHART.left - CHART.right) / places.length;
  const x = (at) => CHART.left + (at + 0.5) * pitch;
  const frame = { x, width, pitch, isDense: pitch < 12 };
  const axis = decibelAxis(panels.flatMap(({ series }) => series.flatMap(({ values }) => values)));
  const start = flag ? 22 : 0;
  const topOf = (number) => start + CHART.title + number * (CHART.title + axis.height + CHART.gap);
  const bottom = topOf(panels.length - 1) + axis.height;
  const strip = (at, size, y, height) => ({ x: x(at) - size / 2, width: size, y, height });
  const bandWidth = Math.min(18, Math.max(3, pitch));
  const band = ({ outcome }, at) =>
    outcome &&
    panels.map((_, number) =>
      svg("rect", {
        class: "band",
        "data-outcome": outcome,
        ...strip(at, bandWidth, topOf(number), axis.height),
      }),
    );
  const target = ({ hint }, at) =>
    svg(
      "rect",
      {
        class: "target",
        onclick: onpick && (() => onpick(at)),
        ...strip(at, pitch, start, bottom - start),
      },
      svg("title", {}, hint),
    );
  const labels = placeLabels(
    places.map(({ label }) => label),
    bottom,
    frame,
  );
  return svg(
    "svg",
    { class: "plot chart", height: bottom + labels.height, role: "img", "aria-label": summary },
    places.map(band),
    flag && chartFlag(flag, bottom, frame),
    panels.map((panel, number) =>
      svg("g", { transform: `translate(0 ${topOf(number)})` }, chartPanel(panel, axis, frame)),
    ),
    labels.texts,
    places.map(target),
  );
}

// Drawn again for each width, since a scaled drawing's text is too small to read on a phone.
function decibelChart(chart) {
  let width = Math.min(780, innerWidth) - 49;
  const holder = h("div", {}, drawChart(chart, width));
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (!holder.isConnected) return observer.disconnect();
      if ([0, width].includes(holder.clientWidth)) return;
      width = holder.clientWidth;
      refill(holder, drawChart(chart, width));
    }),
  );
  observer.observe(holder);
  return holder;
}
