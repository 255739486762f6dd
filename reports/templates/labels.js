// How statuses, marks and changes are written, in every view.

const BAD_NEWS = ["regression", "lost"];

const tag = (text, style = "") => h("span", { class: `tag ${style}` }, text);
const changeTag = (kind, text = kind) => tag(text, BAD_NEWS.includes(kind) ? "alarm" : "");
const suspectTag = (text = SUSPECT) => [" ", tag(`⚠ ${text}`, "caveat")];
const verdict = ({ status, kind }) => (kind ? `${status} (${kind})` : status);
const statusLabel = (result) => signed(outcomeOf(result.status), verdict(result));
const line = (...children) => h("span", { class: "line" }, children);

function tagsOf(look) {
  const needsExcuse = look.failed || look.status === "inconclusive";
  const baseline = needsExcuse ? { known: "known", changed: "not as known" } : { fixed: "fixed" };
  return [
    look.change && changeTag(look.change),
    baseline[look.baseline] && tag(baseline[look.baseline]),
    look.marks.map((mark) => tag(mark, "caveat")),
  ];
}
