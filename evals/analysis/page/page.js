// The sample browser. samples.py writes its data. Texts enter the page only as text nodes.

const PAGE_SIZE = 50;
const PREVIEW_LENGTH = 240;
const LETTERS = ["A", "B"];

const byId = (id) => document.getElementById(id);
const { views, samples, turns, texts, images } = JSON.parse(byId("data").textContent);
const chosen = { view: 0, filter: "all", page: 0 };
let found = [];
let lowerCaseTexts;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function toggleButton(isPressed, onClick, ...children) {
  const made = element("button", "", ...children);
  made.type = "button";
  made.setAttribute("aria-pressed", isPressed);
  made.addEventListener("click", () => {
    for (const other of made.parentNode.children) other.setAttribute("aria-pressed", other === made);
    onClick();
  });
  return made;
}

const count = (number) => number.toLocaleString("en");
const preview = (text) => texts[text].slice(0, PREVIEW_LENGTH);
const badge = (graded) => element("span", `tag ${graded.state}`, texts[graded.grade]);

function letter(row, side) {
  const name = LETTERS[side];
  return row.sides.length > 1 && element("span", `letter ${name.toLowerCase()}`, name);
}

// Searching

function mentions(word) {
  lowerCaseTexts ??= texts.map((text) => text.toLowerCase());
  const inText = lowerCaseTexts.map((text) => text.includes(word));
  const inTurn = turns.map(([kind, , content]) => kind !== "image" && inText[content]);
  const inRepeat = (repeat) =>
    inText[repeat.reply] ||
    inText[repeat.unmet] ||
    repeat.facts.some((fact) => inText[fact]) ||
    repeat.turns.some((turn) => inTurn[turn]);
  const inSample = ({ id, input, expected, repeats }) =>
    inText[id] || inText[input] || inText[expected] || repeats.some(inRepeat);
  return (row) => row.sides.some((place) => place !== null && inSample(samples[place]));
}

function search() {
  const words = byId("search").value.toLowerCase().match(/"[^"]+"|\S+/g) ?? [];
  const tests = words.map((word) => mentions(word.replace(/^"(.+)"$/, "$1")));
  found = views[chosen.view].filter((row) => tests.every((passes) => passes(row)));
  drawFilters();
  turnTo(0);
}

const passing = (filter) => found.filter((row) => filter === "all" || row.tags.includes(filter));

// Drawing

function drawFilters() {
  const rows = views[chosen.view];
  const isComparison = rows[0]?.sides.length > 1;
  const occurs = (tag) => rows.some((row) => row.tags.includes(tag));
  const titles = {
    all: "All",
    broken: isComparison && "Broken",
    fixed: isComparison && "Fixed",
    wrong: isComparison ? "Wrong in B" : "Wrong",
    errors: "Errors",
    invalid: occurs("invalid") && "Invalid verdict",
    unpaired: occurs("unpaired") && "Unpaired",
  };
  if (!titles[chosen.filter]) chosen.filter = "all";
  const buttons = Object.keys(titles)
    .filter((filter) => titles[filter])
    .map((filter) => {
      const choose = () => {
        chosen.filter = filter;
        turnTo(0);
      };
      const total = element("span", "count", count(passing(filter).length));
      return toggleButton(filter === chosen.filter, choose, `${titles[filter]} `, total);
    });
  byId("filters").replaceChildren(...buttons);
}

function turnTo(page) {
  const rows = passing(chosen.filter);
  const start = page * PAGE_SIZE;
  const end = Math.min(start + PAGE_SIZE, rows.length);
  chosen.page = page;
  byId("rows").replaceChildren(...rows.slice(start, end).map(drawRow));
  byId("status").textContent = rows.length
    ? `${count(start + 1)} to ${count(end)} of ${count(rows.length)}`
    : "No sample matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = end === rows.length;
  byId("previous").hidden = byId("next").hidden = rows.length <= PAGE_SIZE;
}

function drawRow(row) {
  const sides = row.sides.map((place) => samples[place]);
  const { id, name, input, expected } = sides.findLast(Boolean);
  const tag = ["broken", "fixed", "unpaired"].find((each) => row.tags.includes(each));
  const question = element(
    "span",
    "question",
    tag && element("span", `tag ${tag}`, tag),
    element("span", "clamped", texts[name] && element("code", "row-id", preview(name)), preview(input) || texts[id]),
  );
  const ideal = element(
    "span",
    "expected clamped",
    texts[expected] && element("small", "", "expected "),
    preview(expected),
  );
  const answers = sides.map((sample, side) => drawAnswer(row, side, sample));
  const summary = element("summary", "", question, ideal, ...answers);
  const details = element("details", `sample sides-${sides.length}`, summary);
  const fill = () => {
    const columns = sides.map((sample, side) => drawColumn(row, side, sample));
    details.append(element("div", "columns", ...columns));
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function drawAnswer(row, side, sample) {
  const reply = sample ? preview(sample.repeats[sample.typical].reply) : "";
  const text = element("span", reply ? "clamped" : "quiet", reply || (sample ? "(empty)" : "(none)"));
  const unmet = sample?.repeats[sample.typical].unmet;
  const why = texts[unmet] && element("span", "unmet clamped", preview(unmet));
  return element("span", "answer", letter(row, side), sample && badge(sample), element("span", "", text, why));
}

function drawColumn(row, side, sample) {
  const name = element("code", "", sample ? texts[sample.id] : "This run has no such sample.");
  const column = element("div", "column", element("p", "name", letter(row, side), name));
  if (!sample) return column;
  const body = element("div", "turns");
  const show = (repeat) => {
    const ideal = texts[sample.expected];
    const facts = repeat.facts.map((fact) => element("span", "", texts[fact]));
    body.replaceChildren(
      ...repeat.turns.map((turn) => drawTurn(...turns[turn])),
      ...(ideal.length > 20 ? [titled("note", "expected", textBlock(ideal))] : []),
      ...(texts[repeat.unmet] ? [titled("failure", "checks not met", textBlock(texts[repeat.unmet]))] : []),
      element("p", "facts", badge(repeat), ...facts),
    );
  };
  if (sample.repeats.length > 1) {
    const buttons = sample.repeats.map((repeat, place) =>
      toggleButton(place === sample.typical, () => show(repeat), `Repeat ${repeat.number} `, badge(repeat)),
    );
    column.append(element("div", "repeats", ...buttons));
  }
  show(sample.repeats[sample.typical]);
  column.append(body);
  return column;
}

function textBlock(text) {
  const block = element("div", text ? "text" : "text quiet", text || "(empty)");
  block.dir = "auto";
  return block;
}

function titled(kind, title, content) {
  return element("div", `turn ${kind}`, element("p", "speaker", title), content);
}

function drawTurn(kind, title, content) {
  if (kind === "break") return element("p", "break", texts[title]);
  if (kind === "image") {
    const image = element("img");
    image.src = images[content];
    image.alt = "An image in the prompt";
    return titled(kind, texts[title], image);
  }
  const block = textBlock(texts[content]);
  if (kind !== "aside") return titled(kind, texts[title], block);
  return element("details", "turn aside", element("summary", "speaker", texts[title]), block);
}

// Controls

function showView(view) {
  chosen.view = view;
  for (const panel of document.querySelectorAll("[data-view]")) {
    panel.hidden = Number(panel.dataset.view) !== view;
  }
  if (byId("view")) byId("view").value = view;
  search();
}

function flip(step) {
  turnTo(chosen.page + step);
  byId("samples").scrollIntoView();
  byId("rows").querySelector("summary").focus({ preventScroll: true });
}

byId("search").addEventListener("input", search);
byId("previous").addEventListener("click", () => flip(-1));
byId("next").addEventListener("click", () => flip(1));
byId("view")?.addEventListener("change", (event) => showView(Number(event.target.value)));
for (const link of document.querySelectorAll("[data-show]")) {
  link.addEventListener("click", () => showView(Number(link.dataset.show)));
}
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    byId("search").focus();
  }
});
showView(0);
