// Back returns to where the reader was. The browser cannot: long lists are drawn as they are reached.

const FRAMES_WITHOUT_GROWTH = 10;
let restoring;

function rememberScroll() {
  const frame = $("#results .frame");
  const scroll = { page: scrollY, top: frame?.scrollTop ?? 0, left: frame?.scrollLeft ?? 0 };
  history.replaceState({ ...history.state, scroll }, "");
}

function restoreScroll() {
  cancelAnimationFrame(restoring);
  const scroll = history.state?.scroll;
  if (!scroll) return;
  const approach = (reached, idle) => {
    const frame = $("#results .frame");
    scrollTo(0, scroll.page);
    frame?.scrollTo(scroll.left, scroll.top);
    const now = scrollY + (frame?.scrollTop ?? 0);
    if (now >= scroll.page + scroll.top - 1 || idle > FRAMES_WITHOUT_GROWTH) return;
    $("#results > div > .more")?.click();
    restoring = requestAnimationFrame(() => approach(now, now > reached ? 0 : idle + 1));
  };
  approach(-1, 0);
}

addEventListener("click", ({ target }) => target.closest("a[href]") && rememberScroll());
