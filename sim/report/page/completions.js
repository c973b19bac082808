// The jobs' completion times: a table, and their distribution.

const completedRuns = data.summary.runs.filter((run) => run.completion !== null);

function distributionOf({ policy, jobs }, longest) {
  const times = jobs.filter((job) => job.finish_s !== null).map((job) => job.finish_s - job.arrival_s).sort((a, b) => a - b);
  const points = times.map((time, earlier) => [time, (earlier + 1) / jobs.length]);
  return { name: policy, points: [[0, 0], ...points, [longest, times.length / jobs.length]] };
}

if (jobNames.length > 1 && completedRuns.length > 0) {
  byId("completion").hidden = false;
  addRow(byId("completions"), "th", ["policy", "jobs finished", "mean", "median", "95th percentile", "longest", "mean wait for GPUs"], 1);
  for (const { policy, completion } of completedRuns) {
    const times = ["mean_s", "median_s", "p95_s", "longest_s", "mean_wait_s"].map((key) => timeText(completion[key]));
    addRow(byId("completions"), "td", [policy, completion.jobs, ...times], 1);
  }
  const longest = Math.max(...completedRuns.map((run) => run.completion.longest_s));
  showPlot(byId("distribution"), {
    marks: "steps",
    x: { label: "time from a job's arrival to its finish", unit: "time" },
    y: { label: "share of all jobs that finish within that time", unit: "share", most: 1 },
    series: completedRuns.map((run) => distributionOf(run, longest)),
  });
}
