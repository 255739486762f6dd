// The defects of the cells that match, by severity or by size.

const DEFECTS_AT_A_TIME = 100;
const SEVERITIES = {
  wrong: ["wrong", "wrong"],
  edge: ["wrong", "edge values"],
  precision: ["wrong", "imprecise"],
  crash: ["broke", "broke"],
  refusal: ["declined", "declined"],
};

// A cell counts for each defect that it shows, if that finding too passes the filters.
function defectGroups(cells, { isFound }, state) {
  const members = cells.flatMap((cell) =>
    cell.look.findings
      .filter(({ defect, vector }) => {
        if (state.status === "uncatalogued") return defect.is_new;
        return (
          defect === cell.look.defect ||
          ((!state.status || hasStatus(cell.look, state.status, vector)) &&
            (!state.kind || vector.kind === state.kind))
        );
      })
      .filter(({ defect }) => !state.severity || defect.severity === state.severity)
      .filter((finding) => isFound(cell, cell.look, finding))
      .map((finding) => ({ ...cell, ...finding })),
  );
  const order = ([defect, { length }]) => [state.sort === "size" ? -length : 0, defect.number];
  return [...groupBy(members, ({ defect }) => defect)].sort((a, b) =>
    compareLists(order(a), order(b)),
  );
}

function memberList(members, place) {
  const describe = (member) => {
    const { row, look, defect = look.defect, vector = look.worst } = member;
    const isOnlyGuessed = defect && !defect.is_guess && isGuess(defect, look);
    return [
      [cellLink(member, place), isSuspect(row) && suspectTag()],
      line(
        tagsOf(look),
        isOnlyGuessed && tag("a guess", "caveat"),
        defect !== look.defect && tag("has a graver failure"),
      ),
      [vector && quiet(`${vector.name}: `), h("code", {}, shortened(messageOf(member, vector), 300))],
    ];
  };
  const table = (shown) => listing([], shown.map(describe), "stacks");
  return h("div", { class: "members" }, paged(members, 50, table));
}

function defectFacts(defect) {
  const { upstream } = defect;
  const isAddress = /^https?:\/\//i.test(upstream);
  const entries = {
    id: [h("code", {}, defect.id), defect.is_new && quiet(" No catalogue has it.")],
    [defect.is_guess ? "guessed, as" : "evidence"]: defect.evidence,
    example: defect.example && h("code", {}, defect.example),
    releases: defect.releases.join(", "),
    "fixed in": defect.fixed_in,
    upstream: isAddress ? h("a", { href: upstream, rel: "noreferrer" }, upstream) : upstream,
  };
  const given = Object.entries(entries).filter(([, value]) => value);
  return h(
    "dl",
    {},
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

function defectCard([defect, members]) {
  const { runner } = members[0];
  const totals = tally(members.map(({ look }) => look));
  const unexpected = totals.unexpected - totals.new;
  const fallbacks = totals.marks.get("fallback");
  const toggle = (event) => {
    event.preventDefault();
    if (card.open) undo({ defect: "" });
    else go({ defect: defect.key });
  };
  const summary = h(
    "summary",
    { onclick: toggle, "data-key": `defect ${defect.key}` },
    signed(...SEVERITIES[defect.severity]),
    h(
      "span",
      { class: "title" },
      defectTitle(defect),
      defectTags(defect),
      defect.reaches_models && [" ", tag("reaches models")],
    ),
    line(runner.name, executionTags(runner), fallbacks && tag(`${fallbacks} fallback`, "caveat")),
    line(
      h("b", {}, counted(members.length, "cell")),
      totals.new > 0 && newTag(`${thousands(totals.new)} new`),
      HAS_PAST && unexpected > 0 && tag(`${thousands(unexpected)} unexpected`, "alarm"),
    ),
  );
  const card = h("details", { class: "defect" }, summary);
  card.follow = (name) => {
    card.open = isNamed(defect, name);
    if (!card.open || card.children.length > 1) return;
    const order = ({ row, look }) => [!look.new, !look.unexpected, cellId(row, runner) !== defect.best];
    members.sort((a, b) => compareLists(order(a), order(b)));
    card.append(h("div", {}, defectFacts(defect), memberList(members, "defect")));
  };
  return card;
}

function defectsBar(groups, { sort, severity }) {
  const gravestFirst = groups.map(([defect]) => defect).sort((a, b) => a.number - b.number);
  const severities = [...groupBy(gravestFirst, (defect) => defect.severity)].map(([name, own]) => {
    const toggle = () => go({ severity: severity ? "" : name, defect: "" });
    const label = [own[0].heading, " ", quiet(thousands(own.length))];
    return choice(label, name === severity, toggle, name);
  });
  const order = (name, value) =>
    choice(name, (sort === "size") === (name === "size"), () => go({ sort: value }), name);
  return h(
    "div",
    { class: "chips" },
    h("h2", {}, counted(groups.length, "defect")),
    severities,
    h("span", { class: "line order" }, quiet("Sort by"), order("severity", ""), order("size", "size")),
  );
}

function defectsView(selection, state) {
  const cells = matchingCells(selection).filter(({ look }) => look.failed || look.undecided);
  const groups = defectGroups(cells, selection, state);
  if (groups.length === 0) {
    const none = isFiltered(state) ? "No failure matches." : "No cell failed.";
    return [attention(cells), h("p", { class: "card" }, none)];
  }
  const open = groups.findLastIndex(([defect]) => isNamed(defect, state.defect));
  const cards = (shown) => {
    const drawn = shown.map(defectCard);
    const { defect } = readState();
    for (const card of drawn) card.follow(defect);
    return h("div", { class: "defects" }, drawn);
  };
  const atFirst = Math.max(DEFECTS_AT_A_TIME, open + 20);
  const list = paged(groups, DEFECTS_AT_A_TIME, cards, atFirst);
  return [attention(cells), defectsBar(groups, state), list];
}

// Opens the defect that the address names, and says whether it is among those drawn.
function followDefect(name) {
  for (const card of document.querySelectorAll(".defect")) card.follow(name);
  const card = $(".defect[open]");
  const top = card?.getBoundingClientRect().top;
  if (top < 0 || top > innerHeight - 160) card.scrollIntoView();
  return Boolean(card);
}
