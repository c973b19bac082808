// The jobs' completion times: a table, and their distribution.

const runColours = ["#44607f", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4fbb", "#1d2530"];
const completedRuns = data.summary.runs.filter((run) => run.completion !== null);

function drawDistribution() {
  const canvas = byId("distribution");
  const pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const [left, top, right, bottom] = [44, 26, canvas.clientWidth - 24, canvas.clientHeight - 38];
  const longest = Math.max(...completedRuns.map((run) => run.completion.longest_s), 1e-9);
  const xOf = (time) => left + (time / longest) * (right - left);
  const yOf = (share) => bottom - share * (bottom - top);
  const write = (text, x, y, align, colour = "#59636f") => {
    [pen.textAlign, pen.fillStyle] = [align, colour];
    pen.fillText(text, x, y);
  };
  const rule = (...box) => {
    pen.fillStyle = "#e6e9ed";
    pen.fillRect(...box);
  };

  const unit = [86400, 3600, 1].find((size) => longest >= 2 * size) ?? 1;
  const step = unit * roundStep(longest / unit / 6);
  for (let time = 0; time <= longest; time += step) {
    rule(xOf(time), top, 1, bottom - top);
    write(timeText(time), xOf(time), bottom + 10, "center");
  }
  for (let share = 0; share <= 1; share += 0.25) {
    rule(left, yOf(share), right - left, 1);
    write(`${100 * share}%`, left - 6, yOf(share), "right");
  }
  write("time from a job's arrival to its finish", (left + right) / 2, bottom + 28, "center");
  write("share of all jobs that finish within that time", left, 10, "left");

  completedRuns.forEach(({ policy, jobs }, index) => {
    const times = jobs.filter((job) => job.finish_s !== null).map((job) => job.finish_s - job.arrival_s).sort((a, b) => a - b);
    pen.beginPath();
    pen.moveTo(left, bottom);
    times.forEach((time, earlier) => {
      pen.lineTo(xOf(time), yOf(earlier / jobs.length));
      pen.lineTo(xOf(time), yOf((earlier + 1) / jobs.length));
    });
    pen.lineTo(right, yOf(times.length / jobs.length));
    [pen.strokeStyle, pen.lineWidth] = [runColours[index % runColours.length], 1.5];
    pen.stroke();
    write(policy, right - 8, bottom - 14 * (completedRuns.length - index), "right", pen.strokeStyle);
  });
}

if (jobNames.length > 1 && completedRuns.length > 0) {
  byId("completion").hidden = false;
  addRow(byId("completions"), "th", ["policy", "jobs finished", "mean", "median", "95th percentile", "longest", "mean wait for GPUs"], 1);
  for (const { policy, completion } of completedRuns) {
    const times = ["mean_s", "median_s", "p95_s", "longest_s", "mean_wait_s"].map((key) => timeText(completion[key]));
    addRow(byId("completions"), "td", [policy, completion.jobs, ...times], 1);
  }
  drawDistribution();
  addEventListener("resize", drawDistribution);
}
