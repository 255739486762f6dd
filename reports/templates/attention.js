// The failures that nobody expected: a line for each defect, new failures first.

const ATTENTION_LINES = { least: 5, ofNew: 10 };
const NEWS = ["new", "unlisted", "altered"];

// A crash leads its kind of news: among many wrong answers it would be the last.
function urgency({ look }) {
  const news = look.undecided ? NEWS.length : NEWS.indexOf(look.news);
  // Wrong on ordinary inputs, where the baseline expects something else, is as urgent as new.
  const isGrave = look.baseline === "changed" && look.defect?.severity === "wrong";
  return [isGrave ? 0 : news, look.change !== "regression", look.outcome !== "broke", look.defect?.number ?? 0];
}

function attentionGroups(cells) {
  const groups = groupBy(
    cells.filter(({ look }) => look.news || look.undecided),
    ({ look, runner }) => `${look.news} ${look.defect?.number} ${runner.name}`,
  );
  const ranked = [...groups.values()].map((members) => {
    const ordered = members.sort((a, b) => compareLists(urgency(a), urgency(b)));
    return { ordered, order: urgency(ordered[0]) };
  });
  return ranked.sort((a, b) => compareLists(a.order, b.order)).map(({ ordered }) => ordered);
}

function attentionLine([first, ...others]) {
  const { look, runner } = first;
  const message = shortened(messageOf(first, look.worst), 300);
  const toggle = ({ target }) => {
    const list = item.querySelector(".members");
    target.setAttribute("aria-expanded", String(!list));
    if (list) list.remove();
    else item.append(memberList(others, "attention"));
  };
  const attributes = { class: "link", "aria-expanded": "false", onclick: toggle };
  const more = others.length > 0 && h("button", attributes, `and ${thousands(others.length)} more`);
  const title = look.defect && [defectLink(look.defect, look), " "];
  const item = h(
    "li",
    {},
    line(signed(look.outcome, look.status), tagsOf({ ...look, marks: [] })),
    line(runner.name, tagsOf({ marks: look.marks })),
    line(cellLink(first, "attention"), more),
    h("span", { class: "what", title: message }, title, h("code", { class: "quiet" }, message)),
  );
  return item;
}

function attention(cells) {
  const groups = attentionGroups(cells);
  // With nothing to compare with, every failure would be here, and again in the list below.
  const shown = HAS_PAST ? groups : groups.filter(([{ look }]) => look.undecided);
  if (shown.length === 0) return null;
  const news = shown.filter(([{ look }]) => look.new).length;
  const count = Math.max(ATTENTION_LINES.least, Math.min(news, ATTENTION_LINES.ofNew));
  const list = h("ul", {}, shown.slice(0, count).map(attentionLine));
  const rest = shown.slice(count);
  const showRest = ({ target }) => {
    populate(list, {}, rest.map(attentionLine));
    list.children[count].querySelector("button").focus({ preventScroll: true });
    target.remove();
  };
  const fresh = news - count;
  const label = `and ${thousands(rest.length)} more${fresh > 0 ? `, ${thousands(fresh)} of them new` : ""}`;
  return h(
    "section",
    { id: "attention", class: "card", "aria-label": "Needs attention" },
    h("h2", {}, "Needs attention"),
    list,
    rest.length > 0 && link(label, showRest),
  );
}

function newsChips() {
  if (!HAS_PAST) return [];
  const looks = looksOf("");
  const totals = { new: 0, altered: 0 };
  for (const row of run.rows)
    for (const news of row.looks.map((number) => looks[number]?.news))
      if (news in totals) totals[news] += 1;
  return Object.entries(totals).map(([status, count]) => {
    const show = () => go({ ...NO_FILTERS, view: "defects", defect: "", status });
    const outcome = status === "new" ? "wrong" : "broke";
    return count > 0 && chip(counted(count, `${status} failure`), outcome, show);
  });
}
