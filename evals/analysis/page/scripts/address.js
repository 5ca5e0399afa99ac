// What the reader has chosen lives only in the address's fragment, so a view can be sent on.

const address = () => new URLSearchParams(location.hash.slice(1));

/** The fragment with these changes. A value may be a list, and null removes its key. */
function addressWith(changes) {
  const next = address();
  for (const [key, value] of Object.entries(changes)) {
    next.delete(key);
    for (const each of [value ?? []].flat()) next.append(key, each);
  }
  return `#${next}`;
}

/** Setting location.hash instead would scroll to the top whenever the fragment is empty. */
function go(fragment, { replace = false } = {}) {
  if (fragment === (location.hash || "#")) return;
  history[replace ? "replaceState" : "pushState"]({}, "", fragment);
  dispatchEvent(new PopStateEvent("popstate", { state: history.state }));
}

/**
 * Gives each row a `key`, its name in the address: the user's id if that is its alone, or else its
 * sample id. Returns the rows that each name leads to, since a link may use either.
 */
function nameRows(rows) {
  const named = new Map();
  const idOf = (row, field) => {
    const sides = sidesOf(row);
    const id = texts[sides.findLast((sample) => texts[sample?.[field]])?.[field]];
    // A sample that only A has may share its ids with one of B.
    return id && (sides.at(-1) ? "" : "A:") + id;
  };
  for (const row of rows) {
    // An eval that loops over its samples twice uses each sample id twice.
    row.key = idOf(row, "id");
    for (let nth = 2; named.has(row.key); nth++) row.key = `${idOf(row, "id")}~${nth}`;
    named.set(row.key, [row]);
  }
  const byOwnId = new Map(rows.map((row) => [idOf(row, "name"), []]));
  for (const row of rows) byOwnId.get(idOf(row, "name")).push(row);
  for (const [id, same] of byOwnId) {
    if (!id || named.has(id)) continue;
    named.set(id, same);
    if (same.length === 1) same[0].key = id;
  }
  return named;
}

const linkTo = (row, view) => `#${new URLSearchParams({ ...(views.length > 1 && { view }), sample: row.key })}`;
