// A verdict, and sections that each have a heading, a hint, and a table or a plot.

document.title = `Echelon: ${data.title}`;
byId("verdict").textContent = data.verdict;
byId("setting").textContent = data.title;
for (const { heading, hint, table, plot } of data.sections) {
  const section = add(byId("sections"), "section");
  add(section, "h2", heading);
  add(section, "p", hint, "hint");
  if (table) {
    const element = add(section, "table");
    addRow(element, "th", table.titles, table.text_columns);
    for (const row of table.rows) addRow(element, "td", row, table.text_columns);
  }
  if (plot) {
    const canvas = add(section, "canvas", undefined, "plot");
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", `${plot.y.label}, by ${plot.x.label}`);
    showPlot(canvas, plot);
  }
}
for (const note of data.notes) add(byId("notes"), "li", note);
