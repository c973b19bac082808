// The three kinds of chart.

const computeColour = "#b4bfcc";
const kindColours = ["#d55e00", "#0072b2", "#009e73", "#56b4e9", "#cc79a7", "#e69f00", "#6b4fbb"];
const tasks = data.tasks.map(([name, rowSet, kind, bytes, flow, peer]) => ({
  name, kind, bytes, flow, peer,
  rows: data.rowSets[rowSet],
  colour: kind === undefined ? computeColour : kindColours[kind % kindColours.length],
  band: kind === undefined ? 0 : peer === undefined ? 2 : 1,  // Computations, sends, collectives.
}));
const bands = [0, 1, 2].filter((band) => tasks.some((task) => task.band === band));

for (const panel of data.panels) {
  const tick = data.until / data.ticks;
  const numbers = panel.spans;
  panel.spans = [];
  for (let at = 0; at < numbers.length; at += 4) {
    const [task, start, length, late] = numbers.slice(at, at + 4);
    panel.spans.push({ task: tasks[task], start: start * tick, end: (start + length) * tick, late: late && late * tick });
  }
  panel.transfers = panel.spans.filter((span) => span.late !== null);
}

function spanText({ task, start, end, late }) {
  const lines = [task.name];
  if (task.kind !== undefined) {
    const peer = task.peer === undefined ? "" : ` to rank ${task.peer}`;
    lines.push(`${data.kinds[task.kind]} of ${sizeText(task.bytes)}${peer}, in EchelonFlow ${data.flows[task.flow]}`);
  }
  lines.push(`${timeText(start, 6)} to ${timeText(end, 6)} (${timeText(end - start)})`);
  if (late !== null) lines.push(`ideally ${timeText(end - late, 6)}: ${timeText(Math.abs(late))} ${late < 0 ? "early" : "late"}`);
  return lines.join("\n");
}

class Timeline extends Chart {
  static measure = "a row for each rank: its computation, then its sends, then its collectives";

  constructor(panel) {
    super(byId("timelines"), panel, clamp(34 * data.rows.length, 70, 440), true);
    this.rows = data.rows.map(() => []);
    for (const span of panel.spans) for (const row of span.task.rows) this.rows[row].push(span);
  }

  // Rows thinner than this cannot be read, so only some of them are drawn.
  get stride() { return Math.ceil((view.rows * 3 * bands.length) / this.height); }
  yOf(row) { return ((row - view.firstRow) * this.height) / view.rows; }

  rowName(row) {
    const [job, ranks] = data.rows[row];
    return jobNames.length > 1 ? `${jobNames[job]} ${ranks}` : `rank ${ranks}`;
  }

  draw() {
    const stride = this.stride;
    const height = (stride * this.height) / view.rows;
    let labelled = -Infinity;
    for (let row = stride * Math.floor(view.firstRow / stride); row < Math.min(view.firstRow + view.rows, this.rows.length); row += stride) {
      const top = this.yOf(row);
      this.drawRow(this.rows[row], top, height - (height > 12 ? 4 : 1));
      if (top - labelled < 14 || top + height / 2 < 5) continue;
      this.label(this.rowName(row), top + height / 2);
      labelled = top;
    }
    if (this.panel.end <= view.to && this.panel.end >= view.from) this.fill("#1d2530", this.xOf(this.panel.end) - 1, 0, 1, this.height);
  }

  drawRow(spans, top, height) {
    const bandHeight = height / bands.length;
    const latest = [];  // By band: the last bar. One that it already covers is left out.
    for (const { task, start, end } of spans) {
      if (start > view.to) break;
      if (end < view.from) continue;
      const left = Math.max(this.xOf(start), gutter);
      const right = Math.min(this.xOf(end), gutter + this.width);
      const before = latest[task.band];
      if (before?.colour === task.colour && right <= before.right) continue;
      const width = Math.max(right - left - (right - left > 5 ? 1 : 0), 0.7);
      latest[task.band] = { colour: task.colour, right: left + width };
      this.fill(task.colour, left, top + bands.indexOf(task.band) * bandHeight, width, bandHeight);
    }
  }

  describe(x, y) {
    const mostListed = 4;
    const row = this.stride * Math.floor((view.firstRow + (y * view.rows) / this.height) / this.stride);
    if (!this.rows[row]) return "";
    const [from, to] = [this.timeAt(x - 1), this.timeAt(x + 1)];
    const found = this.rows[row].filter((span) => span.start <= to && span.end >= from);
    const more = found.length > mostListed ? [`and ${found.length - mostListed} more`] : [];
    return [this.rowName(row), ...found.slice(0, mostListed).map(spanText), ...more].join("\n\n");
  }
}

class Finishes extends Chart {
  static measure = "how late each transfer ends";
  static shown = () => true;
  static range = [0, 1];

  static choose(flow) {
    Finishes.shown = (span) => flow < 0 || span.task.flow === flow;
    let [least, most] = [0, 1e-9];
    for (const panel of data.panels) {
      for (const { late } of panel.transfers.filter(Finishes.shown)) [least, most] = [Math.min(least, late), Math.max(most, late)];
    }
    Finishes.range = [least, most];
    redraw();
  }

  constructor(panel) { super(byId("finishes"), panel, 170); }

  yOf(late) {
    const [least, most] = Finishes.range;
    return 8 + ((most - late) / (most - least)) * (this.height - 16);
  }

  forEachPoint(visit) {
    for (const span of this.panel.transfers) {
      const ideal = span.end - span.late;
      if (ideal >= view.from && ideal <= view.to && Finishes.shown(span)) visit(span, this.xOf(ideal), this.yOf(span.late));
    }
  }

  draw() {
    const [least, most] = Finishes.range;
    const step = roundStep((most - least) / 5);
    for (let tick = Math.ceil(least / step); tick * step <= most; ++tick) {
      this.fill(tick === 0 ? "#59636f" : "#e6e9ed", gutter, this.yOf(tick * step), this.width, 1);
      this.label(tick === 0 ? "on time" : timeText(tick * step), this.yOf(tick * step));
    }
    const drawn = new Set();
    this.forEachPoint((span, x, y) => {
      const place = (Math.round(x) * 1024 + Math.round(y)) * 16 + span.task.kind;
      if (drawn.size < drawn.add(place).size) this.fill(span.task.colour, x - 2, y - 2, 4, 4);
    });
  }

  describe(x, y) {
    let [nearest, distance] = [null, 12];
    this.forEachPoint((span, spanX, spanY) => {
      const own = Math.hypot(spanX - x, spanY - y);
      if (own < distance) [nearest, distance] = [span, own];
    });
    return nearest ? spanText(nearest) : "";
  }
}

// A row of bars for each link. A subclass has `interval`, `most`, valuesOf(link) and text(value).
class LinkRows extends Chart {
  static rowHeight = 38;

  constructor(parent, panel, links, measure) {
    super(parent, panel, Math.max(links.length, 1) * LinkRows.rowHeight, false, measure);
    this.links = links;
  }

  draw() {
    const full = LinkRows.rowHeight - 16;
    const { interval, most } = this;
    this.links.forEach((link, row) => {
      const bottom = (row + 1) * LinkRows.rowHeight - 1;
      this.fill("#f1f3f6", gutter, bottom - full, this.width, full);
      this.pen.beginPath();
      this.valuesOf(link).forEach((value, sample) => {
        const left = Math.max(this.xOf(sample * interval), gutter);
        const right = this.xOf((sample + 1) * interval);
        if (right > left) this.pen.rect(left, bottom, right - left, (-full * value) / most);
      });
      this.pen.fillStyle = "#44607f";
      this.pen.fill();
      this.label(`0 to ${this.text(most)}`, bottom - full / 2);
      this.pen.textAlign = "left";
      this.pen.fillText(link.name, gutter + 2, bottom - full - 6);
    });
  }

  describe(x, y) {
    const link = this.links[Math.floor(y / LinkRows.rowHeight)];
    if (!link) return "";
    return `${link.name}\n${this.text(this.valuesOf(link)[Math.floor(this.timeAt(x) / this.interval)] ?? 0)} at ${timeText(this.timeAt(x))}`;
  }
}

class LinkLoads extends LinkRows {
  most = 100;

  constructor(panel) { super(byId("links"), panel, panel.links, "the share of each link's rate that is in use"); }

  get interval() { return this.links[0]?.interval; }
  valuesOf(link) { return link.loads; }
  text(value) { return `${value}%`; }
}

function showFlowChoices() {
  const mostListed = 500;
  const worst = data.flows.map(() => -Infinity);
  for (const { task, late } of data.panels[0].transfers) worst[task.flow] = Math.max(worst[task.flow], late);
  const select = byId("flow");
  add(select, "option", data.flows.length > mostListed ? `all (the ${mostListed} latest follow)` : "all").value = -1;
  const latestFirst = [...worst.keys()].sort((a, b) => worst[b] - worst[a]);
  for (const flow of latestFirst.slice(0, mostListed)) add(select, "option", data.flows[flow]).value = flow;
  select.onchange = () => Finishes.choose(+select.value);
}

for (const kind of [...new Set(tasks.map((task) => task.kind ?? -1))].sort()) {
  add(byId("legend"), "span", "", "key").style.background = kindColours[kind] ?? computeColour;
  add(byId("legend"), "span", data.kinds[kind] ?? "compute");
}
for (const Kind of [Timeline, Finishes, LinkLoads]) for (const panel of data.panels) new Kind(panel);
showFlowChoices();
Finishes.choose(-1);
