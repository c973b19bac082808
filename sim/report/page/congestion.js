// The packet model's queues, pauses, marks and losses.

const congestionMeasures = [
  ["queue_bytes", "the longest queue", sizeText],
  ["paused_percent", "the share of time paused", (value) => `${value}%`],
  ["marks", "packets marked by ECN", String],
  ["drops", "packets dropped", String],
  ["retransmissions", "packets sent again", String],
];

class Congestion extends LinkRows {
  static chosen = congestionMeasures[0];

  constructor(panel) { super(byId("queues"), panel, panel.congestion.links, "a row for each link, all on one scale"); }

  get interval() { return this.panel.congestion.interval; }
  valuesOf(link) { return link[Congestion.chosen[0]] ?? []; }
  get most() { return Math.max(1, ...data.panels.flatMap((one) => one.congestion.links.map((link) => Math.max(...this.valuesOf(link))))); }
  text(value) { return Congestion.chosen[2](value); }
}

function showCongestion() {
  const table = byId("counters");
  addRow(table, "th", ["policy", "longest queue", "pauses", "paused for", "marks", "drops", "sent again"], 1);
  for (const { policy, congestion: all } of data.summary.runs)
    addRow(table, "td", [policy, sizeText(all.longest_queue_bytes), all.pauses, timeText(all.paused_s), all.marks, all.drops, all.retransmissions], 1);
  const select = byId("measure");
  for (const [, name] of congestionMeasures) add(select, "option", name);
  select.onchange = () => { Congestion.chosen = congestionMeasures[select.selectedIndex]; redraw(); };
  for (const panel of data.panels) new Congestion(panel);
}

byId("congestion").hidden = data.summary.network !== "packet";
if (data.summary.network === "packet") showCongestion();
