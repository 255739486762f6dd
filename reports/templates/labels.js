// How cells, statuses, marks, changes and defects are written, in every view.

const BAD_NEWS = ["regression", "lost"];
// With no baseline and no earlier run every failure is new, and a tag on each would tell nothing.
const HAS_PAST = run.since !== null || run.looks.some((look) => look.baseline);

const tag = (text, style = "") => h("span", { class: `tag ${style}` }, text);
const changeTag = (kind, text = kind) => tag(text, BAD_NEWS.includes(kind) ? "alarm" : "");
const newTag = (text = "new failure") => HAS_PAST && tag(text, "new");
const suspectTag = (text = SUSPECT) => [" ", tag(`⚠ ${text}`, "caveat")];
const verdict = ({ status, kind }) => (kind ? `${status} (${kind})` : status);
const statusLabel = (result) => signed(outcomeOf(result.status), verdict(result));
const line = (...children) => h("span", { class: "line" }, children);
const chip = (text, outcome, onclick) => h("button", { "data-outcome": outcome, onclick }, text);
const choice = (text, isChosen, onclick, key) =>
  h("button", { "aria-pressed": String(isChosen), "data-key": `choice ${key}`, onclick }, text);
const executionTags = (runner) => runner.execution.map((mark) => [" ", tag(mark, "caveat")]);
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

const rowName = (row) =>
  row.dtype === "native" ? `${row.suite}/${row.name}` : `${row.suite}/${row.name} ${row.dtype}`;

function cellLink({ row, runner, vector }, place) {
  const id = cellId(row, runner);
  return link(rowName(row), () => openCell(id, vector?.name), `${place} ${id}`);
}

function tagsOf(look) {
  const needsExcuse = look.failed || look.status === "inconclusive";
  const baseline = needsExcuse ? { known: "known", changed: "not as known" } : { fixed: "fixed" };
  return [
    look.new ? newTag() : look.change && changeTag(look.change),
    baseline[look.baseline] && tag(baseline[look.baseline]),
    look.marks.map((mark) => tag(mark, "caveat")),
  ];
}

const isGuess = (defect, look) => defect.is_guess || Boolean(look?.guessed.includes(defect.number));

// A title quotes code between backticks.
const defectTitle = ({ title }) =>
  title.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", {}, part) : part));

const defectTags = (defect, look) => [
  defect.is_new && [" ", tag("uncatalogued")],
  isGuess(defect, look) && [" ", tag("a guess", "caveat")],
];

// The filters stay, unless they would hide the defect.
function showDefect(defect) {
  const state = readState();
  const selection = select(state);
  const groups = defectGroups(matchingCells(selection), selection, state);
  const filters = groups.some(([shown]) => shown === defect) ? {} : ONLY_CLASS;
  go({ ...filters, view: "defects", defect: defect.key, cell: "" });
}

function defectLink(defect, look) {
  return [link(defectTitle(defect), () => showDefect(defect)), defectTags(defect, look)];
}
