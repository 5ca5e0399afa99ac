// Finding the rows that hold a phrase or, failing that, all of its words.

const ALIKE = ["'‘’ʼ′", '"“”„″', "-‐‑–—−"];

function patternFor(phrase) {
  const source = phrase.replace(/\s+|./gu, (sign) => {
    const alike = ALIKE.find((signs) => signs.includes(sign));
    if (alike) return `[${alike}]`;
    return sign.trim() ? sign.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&") : "\\s+";
  });
  return new RegExp(source, "i");
}

function mentions(pattern) {
  const inText = texts.map((text) => pattern.test(text));
  // Titles such as "user" are on every sample, but those of errors and checks tell them apart.
  const inTurn = turns.map(
    ([kind, title, content]) =>
      (kind !== "image" && inText[content]) || (["failure", "wrong"].includes(kind) && inText[title]),
  );
  for (const place of unsearched) inTurn[place] = false;
  const inRepeat = (repeat) =>
    inText[repeat.reply] ||
    inText[repeat.note] ||
    repeat.facts.some((fact) => inText[fact]) ||
    repeat.turns.some((turn) => inTurn[turn]) ||
    repeat.grading.some((turn) => inTurn[turn]);
  const inSample = ({ id, name, input, repeats }) =>
    inText[id] || inText[name] || inText[input] || repeats.some(inRepeat);
  return (row) => inText[row.group] || row.sides.some((n) => n !== null && inSample(samples[n]));
}

/** The rows that match, a pattern for marking the matches, and whether it went by words. */
function search(rows, query) {
  const having = (phrases, isByWords) => {
    const patterns = phrases.map(patternFor);
    const tests = patterns.map(mentions);
    const marks = new RegExp(`(${patterns.map((each) => each.source).join("|")})`, "i");
    return { rows: rows.filter((row) => tests.every((passes) => passes(row))), marks, isByWords };
  };
  const typed = query.trim().replace(/[“”„]/g, '"');
  const parts = (typed.match(/"[^"]+"|\S+/g) ?? []).map((part) => part.replace(/^"(.+)"$/, "$1"));
  if (!parts.length) return { rows };
  const asPhrase = having(parts.length > 1 ? [typed] : parts, false);
  return asPhrase.rows.length || parts.length === 1 ? asPhrase : having(parts, true);
}
