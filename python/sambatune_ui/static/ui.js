// Draws the figures that the server put into the page.
for (const element of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(element.dataset.figure);
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
  };
  Plotly.newPlot(element, data, layout, config).then(() => {
    element.on("plotly_click", ({ points }) => {
      if (points[0].customdata) location.assign(points[0].customdata);
    });
    element.classList.add("drawn");
  });
}
