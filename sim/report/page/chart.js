// Canvases that share one time axis, with its zooming, dragging and hovering.

const gutter = 92;
const axisHeight = 20;
const view = { from: 0, to: data.until, firstRow: 0, rows: data.rows.length };
const charts = [];
let drawPending = false;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

function redraw() {
  if (drawPending) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    for (const chart of charts) chart.render();
    byId("range").textContent =
      `Showing ${timeText(view.to - view.from)}, and ${Math.round(view.rows)} of ${data.rows.length} rows.`;
  });
}

function showTimes(from, length) {
  length = clamp(length, (100 * data.until) / data.ticks, data.until);
  view.from = clamp(from, 0, data.until - length);
  view.to = view.from + length;
  redraw();
}

function showRows(first, count) {
  view.rows = clamp(count, 1, data.rows.length);
  view.firstRow = clamp(first, 0, data.rows.length - view.rows);
  redraw();
}

// `at` is the share of the way across that stays where it is.
function zoomTime(factor, at = 0.5) {
  const length = view.to - view.from;
  showTimes(view.from + at * length * (1 - factor), length * factor);
}
const zoomRows = (factor, at = 0) => showRows(view.firstRow + at * view.rows * (1 - factor), view.rows * factor);

// A subclass has a `measure` that says what its height shows, draw(), and describe(x, y) for the text under the pointer.
class Chart {
  constructor(parent, panel, height, hasRows, measure) {
    const box = add(parent, "div");
    add(box, "h3", panel.policy);
    add(box, "p", measure ?? this.constructor.measure, "axis");
    this.canvas = add(box, "canvas");
    add(box, "p", "time since the run began", "axis across");
    this.canvas.style.height = `${height + axisHeight}px`;
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", `${parent.parentNode.firstElementChild.textContent}, under ${panel.policy}`);
    this.pen = this.canvas.getContext("2d");
    this.panel = panel;
    this.height = height;
    this.listen(hasRows);
    charts.push(this);
  }

  get width() { return this.canvas.clientWidth - gutter; }
  xOf(time) { return gutter + (time - view.from) * this.pixelsPerSecond; }
  timeAt(x) { return view.from + (x - gutter) / this.pixelsPerSecond; }

  listen(hasRows) {
    const canvas = this.canvas;
    canvas.addEventListener("wheel", (event) => {
      const zoomsRows = event.shiftKey && hasRows;
      if (!zoomsRows && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const factor = Math.exp(clamp(event.deltaY || event.deltaX, -100, 100) / 250);
      if (zoomsRows) zoomRows(factor, event.offsetY / this.height);
      else zoomTime(factor, clamp((event.offsetX - gutter) / this.width, 0, 1));
    }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
    canvas.addEventListener("pointerleave", () => { byId("tip").hidden = true; });
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons === 0) return this.showTip(event);
      byId("tip").hidden = true;
      showTimes(view.from - event.movementX / this.pixelsPerSecond, view.to - view.from);
      if (hasRows) showRows(view.firstRow - (event.movementY * view.rows) / this.height, view.rows);
    });
  }

  showTip({ offsetX, offsetY, clientX, clientY }) {
    const tip = byId("tip");
    tip.textContent = offsetX >= gutter && offsetY < this.height ? this.describe(offsetX, offsetY) : "";
    tip.hidden = tip.textContent === "";
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${clientY + tip.offsetHeight + 20 > innerHeight ? clientY - tip.offsetHeight - 10 : clientY + 14}px`;
  }

  render() {
    const { canvas, pen } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.pixelsPerSecond = this.width / (view.to - view.from);
    this.drawAxis();
    pen.beginPath();
    pen.rect(0, 0, canvas.clientWidth, this.height);
    pen.clip();
    this.draw();
  }

  drawAxis() {
    const step = roundStep(90 / this.pixelsPerSecond);
    this.pen.textAlign = "center";
    for (let tick = Math.ceil(view.from / step); tick * step <= view.to; ++tick) {
      const x = this.xOf(tick * step);
      this.fill("#e6e9ed", x, 0, 1, this.height + 3);
      this.pen.fillStyle = "#59636f";
      if (x < gutter + this.width - 24) this.pen.fillText(timeText(tick * step, 9), x, this.height + 12);
    }
  }

  fill(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  label(text, y) {
    const longest = 16;
    this.pen.textAlign = "right";
    this.pen.fillStyle = "#59636f";
    this.pen.fillText(text.length > longest ? `…${text.slice(1 - longest)}` : text, gutter - 6, y, gutter - 8);
  }
}

byId("time-in").onclick = () => zoomTime(0.5);
byId("time-out").onclick = () => zoomTime(2);
byId("rows-in").onclick = () => zoomRows(0.5);
byId("rows-out").onclick = () => zoomRows(2);
byId("reset").onclick = () => { showTimes(0, Infinity); showRows(0, Infinity); };
addEventListener("resize", redraw);
