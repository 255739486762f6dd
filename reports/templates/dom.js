// Building elements. Text from a run enters the page only as text nodes and attribute values.

const $ = (selector) => document.querySelector(selector);

const ANSI_ESCAPE = /\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)/g;
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const spell = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const printable = (text) => String(text).replace(ANSI_ESCAPE, "").replace(UNPRINTABLE, spell);
const isGiven = (value) => value !== null && value !== undefined && value !== false;

function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (isGiven(value)) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (isGiven(child)) element.append(child instanceof Node ? child : printable(child));
  }
  return element;
}

const h = (name, attributes = {}, ...children) =>
  populate(document.createElement(name), attributes, children);
const svg = (name, attributes = {}, ...children) =>
  populate(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

function refill(element, ...children) {
  element.replaceChildren();
  populate(element, {}, children);
}

const thousands = new Intl.NumberFormat("en-US").format;
const counted = (count, noun, plural = `${noun}s`) =>
  `${thousands(count)} ${count === 1 ? noun : plural}`;
const distinct = (values) => [...new Set(values)].filter(Boolean);
const quiet = (...children) => h("span", { class: "quiet" }, children);
const link = (text, onclick, key) => h("button", { class: "link", onclick, "data-key": key }, text);
const signed = (outcome, text) => h("span", { class: "signed", "data-outcome": outcome }, text);

function listing(headings, rows, style = "") {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      headings.map((heading) => h("th", {}, heading)),
    ),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      // A narrow screen stacks the cells, and then each needs its heading.
      cells.map((cell, place) => h("td", { "data-label": headings[place] }, cell)),
    ),
  );
  return h(
    "table",
    { class: `listing ${style}` },
    headings.length > 0 && head,
    h("tbody", {}, body),
  );
}

// Without the columns in which no row has anything to say.
function filledListing(headings, rows, style) {
  const isEmpty = (cell) => !isGiven(cell) || cell.length === 0 || cell === "–";
  const isFilled = headings.map((_, place) => !rows.every((cells) => isEmpty(cells[place])));
  const filled = (cells) => cells.filter((_, place) => isFilled[place]);
  return h("div", { class: "scrolls" }, listing(filled(headings), rows.map(filled), style));
}

const capitalised = (text) => text.slice(0, 1).toUpperCase() + text.slice(1);
const bullets = (items) => h("ul", { class: "findings" }, items.map((item) => h("li", {}, item)));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

// Draws a long list a page at a time. `draw` turns the items shown into an element.
function paged(items, size, draw, atFirst = size) {
  const holder = h("div");
  const show = (count) => {
    const left = items.length - count;
    const more = () => {
      show(count + 4 * size);
      holder.querySelector(":scope > .more")?.focus({ preventScroll: true });
    };
    const label = `Show more (${thousands(left)} left)`;
    const button = left > 0 && h("button", { class: "link more", onclick: more }, label);
    refill(holder, draw(items.slice(0, count)), button);
  };
  show(atFirst);
  return holder;
}

// Orders lists of numbers or booleans by their first difference.
const compareLists = (a, b) => a.reduce((order, value, place) => order || value - b[place], 0);
