// The page's data, and the parts that are text. Users' names only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const jobNames = data.summary.runs[0].jobs.map((job) => job.name);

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
const timeText = (seconds, digits = 4) => scaled(seconds, [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]], digits);
const sizeText = (bytes) => scaled(bytes, [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]], 3);

function addRow(table, tag, cells, textColumns) {
  const row = add(table, "tr");
  return cells.map((cell, column) => add(row, tag, cell, column < textColumns ? "text" : ""));
}

function showPolicies() {
  const table = byId("policies");
  addRow(table, "th", ["job", "policy", "iteration", "compute", "exposed", "idle", "GPU busy", "gain"], 2);
  jobNames.forEach((name, index) => {
    for (const run of data.summary.runs) {
      const job = run.jobs[index];
      const times = job.iteration_s === null
        ? ["none ended", "", "", ""]
        : [job.iteration_s, job.compute_s + job.overlapped_s, job.exposed_s, job.idle_s].map((time) => timeText(time));
      addRow(table, "td", [name, run.policy, ...times, `${(100 * job.gpu_busy).toFixed(1)}%`, `${job.gain.toFixed(3)}x`], 2);
    }
  });
}

function showExposures() {
  const sourcesForEachJob = 6;
  const longestBar = 220;
  const table = byId("exposures");
  addRow(table, "th", ["job", "transfers", ...data.panels.map((panel) => panel.policy)], Infinity);
  const jobs = jobNames.map(() => new Map());
  data.panels.forEach((panel, column) => {
    for (const [job, source, time] of panel.exposures) {
      if (!jobs[job].has(source)) jobs[job].set(source, data.panels.map(() => 0));
      jobs[job].get(source)[column] = time;
    }
  });
  const rows = jobs.flatMap((sources, job) => {
    const ranked = [...sources].sort((a, b) => Math.max(...b[1]) - Math.max(...a[1]));
    const rest = ranked.splice(sourcesForEachJob);
    const sums = data.panels.map((_, column) => rest.reduce((sum, [, times]) => sum + times[column], 0));
    if (rest.length > 0) ranked.push([`${rest.length} more`, sums]);
    return ranked.map(([source, times]) => ({ job, source, times }));
  });
  const longest = rows.reduce((most, row) => Math.max(most, ...row.times), 1e-12);
  for (const { job, source, times } of rows) {
    const cells = addRow(table, "td", [jobNames[job], source, ...times.map(() => "")], Infinity);
    times.forEach((time, column) => {
      add(cells[2 + column], "span", "", "bar").style.width = `${(longestBar * time) / longest}px`;
      add(cells[2 + column], "span", timeText(time));
    });
  }
}

document.title = `Echelon: ${data.title}`;
byId("verdict").textContent = data.verdict;
byId("setting").textContent = `${data.title}: ${data.setting}`;
for (const note of data.notes) add(byId("notes"), "li", note);
byId("about").hidden = data.notes.length === 0;
showPolicies();
showExposures();
