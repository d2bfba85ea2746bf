const CONFIG = {
  responsive: true,
  displayModeBar: false, // one of its buttons would upload the chart's data
  showSendToCloud: false,
  typesetMath: false,
  showTips: false,
  doubleClick: false,
};
const drawnFrom = new WeakMap();

// Draws each .chart whose JSON or colours have changed. `show` is told of a zoom.
export async function drawCharts(show) {
  if (!window.Plotly) return; // on a slow line it is still loading; its arrival draws them
  const style = getComputedStyle(document.body);
  const [soft, ink, rule, card] = ["soft", "ink", "rule", "card"].map((name) => style.getPropertyValue(`--${name}`).trim());
  for (const chart of document.querySelectorAll(".chart")) {
    if (!chart.isConnected) continue;
    const source = chart.nextElementSibling.textContent;
    const first = !drawnFrom.has(chart);
    if (drawnFrom.get(chart) === source + ink || chart.matches(":active")) continue; // or a drag would break
    drawnFrom.set(chart, source + ink);
    const { data, layout } = JSON.parse(source);
    const timed = layout.xaxis.type === "date";
    Object.assign(layout, { paper_bgcolor: card, plot_bgcolor: card, height: chart.clientHeight });
    Object.assign(layout.hoverlabel, { bgcolor: card, bordercolor: rule, font: { color: ink } });
    Object.assign(layout.font, { color: soft, family: style.fontFamily });
    Object.assign(layout.legend, { uirevision: "kept", font: { size: chart.clientWidth < 500 ? 10 : 12 } });
    for (const axis of [layout.xaxis, layout.yaxis]) {
      Object.assign(axis, { gridcolor: rule, linecolor: rule, fixedrange: !timed || axis === layout.yaxis });
      axis.title.font.color = soft;
      if (!axis.title.text) delete axis.title; // it would still take its room
    }
    for (const trace of data) {
      if (trace.marker) trace.marker.line.color = card;
    }
    // On a touch screen, dragging must scroll the page.
    if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    await Plotly.react(chart, data, layout, CONFIG);
    if (first && timed) followZoom(chart, show);
  }
  document.body.dataset.drawn = "";
}

// A zoom asks the service for that period, in more detail.
function followZoom(chart, show) {
  chart.on("plotly_doubleclick", () => show({ from: null, to: null }));
  chart.on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((key) => key.startsWith("xaxis.range"))) return;
    const axis = chart.layout.xaxis.range.map((text) => Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "Z" : ""}`));
    const [from, to] = axis.map((time) => Math.max(0, Math.round(time / 1000)));
    show({ from, to });
  });
}
