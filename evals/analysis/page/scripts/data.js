// The data that rows.py and samples.py write. Its texts enter the page only as text nodes.

const byId = (id) => document.getElementById(id);
const { views, firstView, samples, turns, unsearched, texts, images } = JSON.parse(byId("data").textContent);

const count = (number) => number.toLocaleString("en");
const sidesOf = (row) => row.sides.map((place) => samples[place]);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter(Boolean));
  return made;
}

function button(onClick, ...children) {
  const made = element("button", "", ...children);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}
