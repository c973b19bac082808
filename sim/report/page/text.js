// The parts of a simulation's page that are text.

const jobNames = data.summary.runs[0].jobs.map((job) => job.name);

function showAdvice() {
  const longestBar = 160;
  const { advice } = data.summary;
  byId("help").hidden = advice.length === 0;
  addRow(byId("advice"), "th", ["change", "gain"], 2);
  for (const { change, gain } of advice) {
    const [, cell] = addRow(byId("advice"), "td", [change, ""], 2);
    cell.className = "text whole";
    add(cell, "span", "", "bar").style.width = `${(longestBar * (gain - 1)) / (advice[0].gain - 1)}px`;
    add(cell, "span", `${gain.toFixed(3)}x`);
  }
}

function showProfile({ recorded_exposed_s: recorded, exposed_s: exposed, waiting_s: waiting, host_s: host, late_ranks: late }) {
  const list = byId("profile");
  add(list, "li", `The mean GPU was recorded only communicating or waiting for peers for ${timeText(recorded)}. ` +
    `The model has ${timeText(exposed + waiting)}, of which ${timeText(exposed)} is transferring.`);
  add(list, "li", `It waits for its own host for ${timeText(host)}.`);
  for (const { rank, collectives, waited_s: waited } of late)
    add(list, "li", `Rank ${rank} arrived last at ${collectives} of its collectives, and kept the others waiting for ${timeText(waited)} in all.`);
}

function showStream() {
  addRow(byId("policies"), "th", ["policy", "GPU busy", "gain", "end"], 1);
  for (const run of data.summary.runs)
    addRow(byId("policies"), "td", [run.policy, `${(100 * run.gpu_busy).toFixed(1)}%`, `${run.gain.toFixed(3)}x`, timeText(run.end_s)], 1);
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
byId("details").hidden = data.panels.length === 0;
showAdvice();
if (data.summary.profile) showProfile(data.summary.profile);
if (data.panels.length === 0) {
  showStream();
} else {
  showPolicies();
  showExposures();
}
