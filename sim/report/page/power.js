// The table of energy, and the charts of power and temperature.

const lineColours = ["#d55e00", "#44607f", "#009e73"];

class Lines extends Chart {
  static legendHeight = 22;

  // All panels have one scale. Power's starts at zero.
  constructor(panel, key, unit) {
    super(byId(key), panel, 150, false, key === "power" ? "power drawn" : "temperature");
    this.lines = panel.lines[key];
    this.unit = unit;
    const values = data.panels.flatMap((one) => one.lines[key].flatMap((line) => line.values)).filter((value) => value !== null);
    this.most = Math.max(...values, 0) + 1;
    this.least = key === "power" ? 0 : Math.min(...values, this.most - 8) - 2;
  }

  yOf(value) {
    const top = Lines.legendHeight;
    return top + ((this.most - value) / (this.most - this.least)) * (this.height - top - 7);
  }

  draw() {
    const { pen } = this;
    const step = roundStep((this.most - this.least) / 5);
    for (let tick = Math.ceil(this.least / step); tick * step <= this.most; ++tick) {
      this.fill("#e6e9ed", gutter, this.yOf(tick * step), this.width, 1);
      this.label(`${tick * step} ${this.unit}`, this.yOf(tick * step));
    }
    let legendAt = gutter + 2;
    this.lines.forEach(({ name, values }, index) => {
      pen.beginPath();
      values.forEach((value, bin) => {
        const [left, right] = [bin, bin + 1].map((edge) => this.xOf(edge * this.panel.lines.interval));
        if (value === null || right < gutter) return;
        pen.lineTo(Math.max(left, gutter), this.yOf(value));
        pen.lineTo(right, this.yOf(value));
      });
      pen.strokeStyle = pen.fillStyle = lineColours[index];
      pen.lineWidth = 1.3;
      pen.stroke();
      pen.textAlign = "left";
      pen.fillText(name, legendAt, 8);
      legendAt += pen.measureText(name).width + 16;
    });
  }

  describe(x) {
    const bin = Math.floor(this.timeAt(x) / this.panel.lines.interval);
    const known = this.lines.filter(({ values }) => Number.isFinite(values[bin]));
    return [timeText(this.timeAt(x)), ...known.map(({ name, values }) => `${name}: ${values[bin].toFixed(1)} ${this.unit}`)].join("\n");
  }
}

function showEnergies() {
  const inUnits = (value, unit) => scaled(value, [[1e9, `G${unit}`], [1e6, `M${unit}`], [1e3, `k${unit}`], [1, unit]], 4);
  const table = byId("energies");
  addRow(table, "th", ["policy", "energy", "mean power", "peak power", "MFU"], 1);
  for (const run of data.summary.runs) {
    const mfu = run.mfu === null ? "no model" : `${(100 * run.mfu).toFixed(1)}%`;
    addRow(table, "td", [run.policy, inUnits(run.energy_j, "J"), inUnits(run.mean_power_w, "W"), inUnits(run.peak_power_w, "W"), mfu], 1);
  }
}

byId("energy").hidden = !data.panels[0].lines;
if (data.panels[0].lines) {
  showEnergies();
  for (const [key, unit] of [["power", "W"], ["heat", "°C"]]) for (const panel of data.panels) new Lines(panel, key, unit);
}
