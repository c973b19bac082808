// A page's data, and what every page uses. Users' names only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text !== undefined) element.textContent = text;
  if (className) element.className = className;
  return element;
}

function scaled(value, units, digits) {
  const [size, unit] = units.find(([least]) => Math.abs(value) >= least) ?? units.at(-1);
  return value === 0 ? "0" : `${+(value / size).toPrecision(digits)} ${unit}`;
}
const timeText = (seconds, digits = 4) => scaled(seconds, [[86400, "d"], [3600, "h"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]], digits);
const sizeText = (bytes) => scaled(bytes, [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]], 3);

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= least);
}

function addRow(table, tag, cells, textColumns) {
  const row = add(table, "tr");
  return cells.map((cell, column) => add(row, tag, cell, column < textColumns ? "text" : ""));
}
