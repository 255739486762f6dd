// Which modules of a half-precision model must stay in float32.

function promotionPart({ promotion, advice, mend }) {
  if (!promotion) return null;
  const rows = promotion.modules.map((kept) => [
    layerName(kept.name),
    kept.module,
    kept.overflows ? "overflows" : "loses accuracy",
    kept.cause,
  ]);
  const code = block(mend, "code");
  return h(
    "section",
    { "aria-label": "Modules to keep in float32" },
    h("h3", {}, "Modules to keep in float32"),
    advice.map((sentence) => h("p", {}, sentence)),
    rows.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, counted(rows.length, "module")),
        h("div", { class: "scrolls" }, listing(["Module", "Class", "Problem", "Cause"], rows)),
      ),
    code && [h("p", {}, "This code applies it. ", copyButton("code", mend, code)), code],
  );
}
