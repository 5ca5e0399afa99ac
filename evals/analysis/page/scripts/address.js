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
  history[replace ? "replaceState" : "pushState"](null, "", fragment);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** A row's name in the address. A sample that only A has may share its id with one of B. */
function keyOf(row) {
  const sides = sidesOf(row);
  return (sides.at(-1) ? "" : "A:") + texts[sides.findLast(Boolean).id];
}
