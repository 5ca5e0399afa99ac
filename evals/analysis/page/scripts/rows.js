// Drawing one row: a line while it is closed, and the whole conversations once it is open.

const PREVIEW_LENGTH = 240;
const CHECK_STATES = { right: "passed", wrong: "failed", invalid: "unscored" };

/** The pattern of the search, whose matches are marked. */
let marks;

function marked(text) {
  if (!marks) return text;
  return text.split(marks).map((part, place) => (place % 2 ? element("mark", "", part) : part));
}

const preview = (text) => marked(texts[text].slice(0, PREVIEW_LENGTH));
const tag = (state, text) => element("span", `tag ${state}`, text);
const badge = (graded) => tag(graded.state, texts[graded.grade]);
const letter = (name) => name && element("span", `letter ${name.toLowerCase()}`, name);

/** The place of the repeat that a side shows first. */
function opening(row, side) {
  const sample = samples[row.sides[side]];
  return row.repeats ? sample.repeats.findIndex((each) => each.number === row.repeats[side]) : sample?.opening;
}

function drawRow(row, view) {
  const { kind, names } = views[view];
  const sides = sidesOf(row);
  const letters = kind === "single" ? [] : ["A", "B"];
  // A sample that ended in an error has nothing expected of it, but the other run's may.
  const known = (field) => sides.findLast((sample) => texts[sample?.[field]])?.[field];
  const last = sides.findLast(Boolean);
  const change = ["broken", "fixed", "flaky", "unpaired"].find((each) => row.tags.includes(each));
  const ownId = known("name") !== undefined && element("code", "row-id", preview(known("name")));
  const remark = row.remark !== undefined && element("span", "why remark", texts[row.remark]);
  const question = element(
    "span",
    "question",
    kind === "versus" ? badge(last) : change && tag(change, change),
    element("span", "clamped", ownId, preview(known("input") ?? last.id)),
  );
  const expected = element("span", "expected clamped");
  if (known("expected") !== undefined) {
    expected.append(element("small", "", "expected "), element("span", "", preview(known("expected"))));
  }
  const answers =
    kind === "versus"
      ? drawRivals(last)
      : sides.map((sample, side) => drawAnswer(letters[side], sample, opening(row, side)));
  const summary = element("summary", "", question, expected, answers, remark);
  const details = element("details", `sample sides-${answers.length}`, summary);
  details.dataset.key = row.key;
  const fill = () => {
    const columns = sides.map((sample, side) =>
      drawColumn(kind === "pair" ? [letter(letters[side]), texts[names[side]]] : [], sample, opening(row, side), row.parting?.[side]),
    );
    const link = Object.assign(element("a", "own-link", "Link to this sample"), { href: linkTo(row, view) });
    if (row.contrasts) details.append(drawContrasts(row));
    details.append(element("div", "columns", columns), link);
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function drawReply(reply, note, isError) {
  const text = texts[reply]
    ? element("span", "clamped", preview(reply))
    : !isError && element("span", "quiet", "(empty)");
  return element("span", "", text, texts[note] && element("span", "why clamped", preview(note)));
}

function drawAnswer(name, sample, first) {
  if (!sample) return element("span", "answer", letter(name), element("span", "quiet", "(none)"));
  const { reply, note, state } = sample.repeats[first];
  return element("span", "answer", letter(name), badge(sample), drawReply(reply, note, state === "error"));
}

function drawRivals(sample) {
  const { reply, note, state } = sample.repeats[sample.opening];
  const isError = state === "error";
  return [
    element("span", "answer", letter("A"), drawReply(sample.rival, null, isError)),
    element("span", "answer", letter("B"), drawReply(reply, isError ? note : null, isError)),
  ];
}

/** Where the two episodes part, and how their final states differ. */
function drawContrasts(row) {
  const cell = (name, text) => element("dd", "", letter(name), element("div", "text", texts[text]));
  const parts = row.contrasts.flatMap(([sentence, lines]) => {
    const cells = lines.flatMap(([label, a, b]) => [element("dt", "", texts[label]), cell("A", a), cell("B", b)]);
    return [element("p", "", texts[sentence]), lines.length && element("dl", "changes", cells)];
  });
  const [a, b] = row.repeats;
  const isRepeated = sidesOf(row).some((sample) => sample.repeats.length > 1);
  const which = isRepeated && element("p", "quiet", `This compares A's repeat ${a} with B's repeat ${b}.`);
  return element("div", "contrasts", parts, which);
}

/** `parting` is the number of the step to mark in the repeat that it shows first. */
function drawColumn(heading, sample, first, parting) {
  const id = element("code", "", sample ? texts[sample.id] : "This run has no such sample.");
  const column = element("div", "column", element("p", "name", heading, id));
  if (!sample) return column;
  const body = element("div", "turns");
  const buttons = sample.repeats.map((repeat, place) =>
    button(() => show(place), `Repeat ${repeat.number} `, badge(repeat)),
  );
  function show(chosen) {
    const repeat = sample.repeats[chosen];
    const facts = repeat.facts.map((fact) => element("span", "", marked(texts[fact])));
    buttons.forEach((each, place) => each.setAttribute("aria-pressed", place === chosen));
    body.replaceChildren(
      ...drawSteps([...repeat.turns, ...repeat.grading], chosen === first ? parting : null),
      element("p", "facts", badge(repeat), facts),
    );
  }
  if (buttons.length > 1) column.append(element("div", "repeats", buttons));
  show(first);
  column.append(body);
  return column;
}

/** The turns of one step go together, under its number. */
function drawSteps(places, parting) {
  const drawn = [];
  let current;
  for (const place of places) {
    const [kind, title, content, step] = turns[place];
    if (step && step !== current) {
      const mark = step === parting && element("p", "speaker", "A and B part here");
      drawn.push(element("div", mark ? "step parting" : "step", element("span", "number", `${step}`), mark));
    }
    const turn = drawTurn(kind, title, content, !unsearched.includes(place));
    if (step) drawn.at(-1).append(turn);
    else drawn.push(turn);
    current = step;
  }
  return drawn;
}

function drawTurn(kind, title, content, isSearched) {
  const titled = (shown) => element("div", `turn ${kind}`, element("p", "speaker", texts[title]), shown);
  if (kind === "break") return element("p", "break", texts[title]);
  if (kind === "image") {
    return titled(Object.assign(element("img"), { src: images[content], alt: "An image in the prompt" }));
  }
  const text = texts[content];
  if (kind in CHECK_STATES) {
    const said = element("span", "", element("b", "", marked(texts[title])), " ", marked(text));
    return element("p", "check", tag(kind, CHECK_STATES[kind]), said);
  }
  const block = element("div", text ? "text" : "text quiet", marked(text || "(empty)"));
  block.dir = "auto";
  if (kind !== "aside") return titled(block);
  const aside = element("details", "turn aside", element("summary", "speaker", texts[title]), block);
  aside.open = isSearched && Boolean(marks?.test(text));
  return aside;
}
