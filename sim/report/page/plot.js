// Series of points on two axes. An axis has a label and a unit, and may have a `most`.

const seriesColours = ["#44607f", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4fbb", "#1d2530"];
const unitTexts = {
  time: timeText,
  bytes: (bytes) => scaled(bytes, [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]], 3),
  share: (share) => `${+(100 * share).toPrecision(3)}%`,
  count: String,
  number: (value) => String(+value.toPrecision(3)),
};

// Sizes have a logarithmic scale, and the other units start from zero.
function scaleOf({ unit, most }, values) {
  most ??= values.reduce((largest, value) => Math.max(largest, value), 0) || 1;
  if (unit === "bytes") {
    const power = (bytes) => Math.log2(Math.max(bytes, 1));
    const first = Math.floor(power(values.reduce((least, value) => Math.min(least, value), most)));
    const span = Math.max(Math.ceil(power(most)) - first, 1);
    const step = Math.ceil(span / 8);
    const ticks = Array.from({ length: Math.floor(span / step) + 1 }, (_, tick) => 2 ** (first + tick * step));
    return { ticks, shareOf: (bytes) => (power(bytes) - first) / span };
  }
  const base = unit === "time" ? [86400, 3600, 1].find((size) => most >= 2 * size) ?? 1 : 1;
  const step = Math.max(base * roundStep(most / base / 8), unit === "count" ? 1 : 0);
  const steps = Math.ceil(most / step - 1e-9);
  return { ticks: Array.from({ length: steps + 1 }, (_, tick) => tick * step), shareOf: (value) => value / (steps * step) };
}

// `marks` is "dots", "lines" (with dots) or "steps".
function drawPlot(canvas, { marks, x, y, series }) {
  const pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const [left, top, right, bottom] = [56, 26, canvas.clientWidth - 24, canvas.clientHeight - 38];
  const [across, up] = [x, y].map((axis, index) => scaleOf(axis, series.flatMap(({ points }) => points.map((point) => point[index]))));
  const xOf = (value) => left + across.shareOf(value) * (right - left);
  const yOf = (value) => bottom - up.shareOf(value) * (bottom - top);
  const write = (text, atX, atY, align, colour = "#59636f") => {
    [pen.textAlign, pen.fillStyle] = [align, colour];
    pen.fillText(text, atX, atY);
  };
  const rule = (...box) => {
    pen.fillStyle = "#e6e9ed";
    pen.fillRect(...box);
  };

  for (const tick of across.ticks) {
    rule(xOf(tick), top, 1, bottom - top);
    write(unitTexts[x.unit](tick), xOf(tick), bottom + 12, "center");
  }
  for (const tick of up.ticks) {
    rule(left, yOf(tick), right - left, 1);
    write(unitTexts[y.unit](tick), left - 8, yOf(tick), "right");
  }
  write(x.label, (left + right) / 2, bottom + 28, "center");
  write(y.label, left, 10, "left");

  let legendEnd = right;
  series.forEach(({ points }, index) => {
    pen.strokeStyle = pen.fillStyle = seriesColours[index % seriesColours.length];
    pen.lineWidth = 1.5;
    pen.beginPath();
    points.forEach(([atX, atY], place) => {
      if (marks === "steps") pen.lineTo(xOf(atX), yOf(place > 0 ? points[place - 1][1] : 0));
      if (marks !== "dots") pen.lineTo(xOf(atX), yOf(atY));
      const radius = 4 - index % 3;  // So that a dot shows under another's.
      if (marks !== "steps") pen.fillRect(xOf(atX) - radius, yOf(atY) - radius, 2 * radius, 2 * radius);
    });
    pen.stroke();
  });
  for (let index = series.length - 1; index >= 0; --index) {
    write(series[index].name, legendEnd, 10, "right", seriesColours[index % seriesColours.length]);
    legendEnd -= pen.measureText(series[index].name).width + 14;
  }
}

function showPlot(canvas, plot) {
  drawPlot(canvas, plot);
  addEventListener("resize", () => drawPlot(canvas, plot));
}
