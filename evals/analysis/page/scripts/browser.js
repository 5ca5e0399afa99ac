// The sample browser. Controls change the address, and the address alone says what is drawn.

const PAGE_SIZE = 50;
const FIRST_PAGE = { page: null, sample: null };
const FILTERS = {
  all: "All",
  broken: "Broken",
  fixed: "Fixed",
  flaky: "Flaky",
  slipped: "Broke a check",
  tie: "Ties",
  identical: "Identical",
  wrong: "Wrong",
  errors: "Errors",
  contradicted: "Judge inconsistent",
  truncated: "Truncated",
  unread: "Unread",
  invalid: "Unscored",
  unpaired: "Unpaired",
};
const OWN_TITLES = { pair: { wrong: "Wrong in B" }, versus: { broken: "A wins", fixed: "B wins" } };
const ALWAYS_OFFERED = {
  single: ["all", "wrong", "errors"],
  pair: ["all", "broken", "fixed", "wrong", "errors"],
  versus: ["all", "broken", "fixed", "tie", "errors"],
};

/** What is on the screen, so that only the parts that change are drawn again. */
const shown = {};

function chosen() {
  const given = address();
  const asked = views.findIndex((_, place) => `${place}` === given.get("view"));
  const view = asked < 0 ? firstView : asked;
  const { kind, rows } = views[view];
  const offered = new Set([...ALWAYS_OFFERED[kind], ...rows.flatMap((row) => row.tags)]);
  const titles = Object.entries({ ...FILTERS, ...OWN_TITLES[kind] });
  const filters = Object.fromEntries(titles.filter(([name]) => offered.has(name)));
  const filter = Object.hasOwn(filters, given.get("filter")) ? given.get("filter") : "all";
  const [group, check, query] = ["group", "check", "search"].map((key) => given.get(key));
  const page = parseInt(given.get("page")) - 1;
  const named = (views[view].named ??= nameRows(rows));
  // The row that was opened last comes last.
  const open = given.getAll("sample").flatMap((name) => named.get(name) ?? []).map((row) => row.key);
  const unknown = given.getAll("sample").filter((name) => !named.has(name));
  return { view, kind, filters, filter, group, check, query: query ?? "", page, open, unknown };
}

function hasChanged(part, ...inputs) {
  const before = shown[part];
  shown[part] = JSON.stringify(inputs);
  return shown[part] !== before;
}

const passing = (filter) => shown.found.rows.filter((row) => filter === "all" || row.tags.includes(filter));

function draw() {
  const now = chosen();
  if (hasChanged("search", now.view, now.group, now.check, now.query)) find(now);
  for (const each of byId("filters").children) each.setAttribute("aria-pressed", each.name === now.filter);
  const rows = passing(now.filter);
  const wanted = Number.isNaN(now.page)
    ? Math.floor(rows.findIndex((row) => row.key === now.open.at(-1)) / PAGE_SIZE)
    : Math.min(now.page, Math.ceil(rows.length / PAGE_SIZE) - 1);
  shown.page = Math.max(0, wanted);
  if (hasChanged("rows", shown.search, now.filter, shown.page)) drawPage(rows, now);
  byId("unknown").textContent = now.unknown.length ? `No sample here has the id ${now.unknown.join(" or ")}.` : "";
  shown.open = now.open;
  for (const row of byId("rows").children) row.open = now.open.includes(row.dataset.key);
}

function find({ view, kind, filters, group, check, query }) {
  for (const panel of document.querySelectorAll("[data-view]")) panel.hidden = panel.dataset.view !== `${view}`;
  if (byId("view")) byId("view").value = view;
  if (byId("search").value !== query) byId("search").value = query;
  const within = views[view].rows.filter(
    (row) =>
      (group === null || texts[row.group] === group) &&
      (check === null || row.failed?.some((name) => texts[name] === check)),
  );
  shown.found = search(within, query);
  marks = shown.found.marks;
  const buttons = Object.entries(filters).map(([name, title]) => {
    const choose = () => go(addressWith({ filter: name === "all" ? null : name, ...FIRST_PAGE }));
    const total = element("span", "count", count(passing(name).length));
    return Object.assign(button(choose, `${title} `, total), { name });
  });
  byId("filters").replaceChildren(...buttons);
  const narrowing = [
    group !== null && remover("group", `In the group ${group}`),
    check !== null && remover("check", `${kind === "pair" ? "B fails" : "Fails"} the check ${check}`),
  ];
  byId("narrowing").replaceChildren(...narrowing.filter(Boolean));
}

function remover(key, text) {
  const remove = () => {
    go(addressWith({ [key]: null, ...FIRST_PAGE }));
    byId("samples").focus({ preventScroll: true });
  };
  return Object.assign(button(remove, `${text} ×`), { title: "Remove this filter" });
}

function drawPage(rows, { view, query }) {
  const start = shown.page * PAGE_SIZE;
  const end = Math.min(start + PAGE_SIZE, rows.length);
  const page = rows.slice(start, end).map((row) => drawRow(row, view));
  byId("rows").replaceChildren(...page);
  byId("rows").classList.toggle("no-expected", !byId("rows").querySelector(".expected *"));
  byId("by-words").hidden = !(shown.found.isByWords && rows.length);
  const hidden = rows.length ? 0 : search(views[view].rows, query).rows.length;
  const none = query.trim() ? "No sample matches. Search skips the judge's prompt and what every prompt shares." : "No samples.";
  const filtered = `The filters hide ${count(hidden)} ${query.trim() ? "matching " : ""}sample${hidden > 1 ? "s" : ""}.`;
  byId("status").textContent = rows.length
    ? `${count(start + 1)} to ${count(end)} of ${count(rows.length)}`
    : hidden ? filtered : none;
  byId("unfilter").hidden = !hidden;
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === rows.length;
  byId("previous").hidden = byId("next").hidden = rows.length <= PAGE_SIZE;
}

/** Bring into view the narrowest thing that the address names. */
function reveal() {
  const keys = [...address().keys()];
  const row = [...byId("rows").children].findLast((each) => each.dataset.key === shown.open.at(-1));
  if (keys.some((key) => key !== "view")) moveTo(row?.firstChild ?? byId("samples"));
  else if (keys.length && byId("view")) moveTo(byId("view"));
}

function moveTo(target) {
  target.scrollIntoView();
  target.focus({ preventScroll: true });
}

function flip(step) {
  go(addressWith({ page: shown.page + step + 1, sample: null }));
  moveTo(byId("samples"));
}

function noteToggle({ target: row }) {
  const { key } = row.dataset;
  const { open } = shown;
  if (key === undefined || row.open === open.includes(key)) return;
  const sample = row.open ? [...open, key] : open.filter((each) => each !== key);
  go(addressWith({ page: shown.page ? shown.page + 1 : null, sample }));
}

function follow(event) {
  const link = event.target.closest("a[href^='#']") ?? event.target.closest("tr.link")?.querySelector("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.hash === "#samples") return moveTo(byId("samples"));
  go(link.hash);
  reveal();
}

addEventListener("popstate", ({ state }) => {
  draw();
  // Only an address that was pasted or typed has no state. Back keeps the reader's own place.
  if (!state) reveal();
});
document.addEventListener("click", follow);
byId("rows").addEventListener("toggle", noteToggle, { capture: true });
byId("unfilter").addEventListener("click", () => {
  go(addressWith({ filter: null, group: null, check: null, ...FIRST_PAGE }));
  byId("samples").focus({ preventScroll: true });
});
byId("previous").addEventListener("click", () => flip(-1));
byId("next").addEventListener("click", () => flip(1));
byId("view")?.addEventListener("change", ({ target }) =>
  go(addressWith({ view: target.value, group: null, check: null, ...FIRST_PAGE })),
);
byId("search").addEventListener("input", ({ target }) => {
  // Back undoes a whole search, not one letter of it.
  const replace = address().has("search") && target.value !== "";
  go(addressWith({ search: target.value || null, ...FIRST_PAGE }), { replace });
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    byId("search").focus();
  }
});
draw();
reveal();
