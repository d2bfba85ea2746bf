// Draws each .chart from the JSON beside it, then sets data-drawn on the body.
const CHART_CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false, // on by default: a button that uploads the chart's data
  typesetMath: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d"],
  toImageButtonOptions: { format: "svg" },
  doubleClick: "reset",
};

// Charts of one group share a time axis: zooming one zooms the others.
function followZoom(chart) {
  chart.on("plotly_relayout", () => {
    const range = chart.layout.xaxis.range;
    for (const other of document.querySelectorAll(".chart.js-plotly-plot")) {
      if (other.dataset.group === chart.dataset.group && String(other.layout.xaxis.range) !== String(range)) {
        Plotly.relayout(other, { "xaxis.range": [...range] });
      }
    }
  });
}

async function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    // On a touch screen, dragging must scroll the page.
    if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    await Plotly.newPlot(chart, data, layout, CHART_CONFIG);
    if (chart.dataset.group) followZoom(chart);
    await new Promise((resume) => setTimeout(resume)); // lets the first charts show while the rest are drawn
  }
  document.body.dataset.drawn = "";
}

// Paper has no resize event, so charts are set to a width that fits A4 and Letter, and freed afterwards.
function setWidth(width) {
  for (const chart of document.querySelectorAll(".chart.js-plotly-plot")) Plotly.relayout(chart, { width });
}
addEventListener("beforeprint", () => setWidth(640));
addEventListener("afterprint", () => setWidth(null));

drawCharts();
