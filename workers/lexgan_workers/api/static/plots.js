// Small SVG plots. Coordinates are percentages, so a plot fills its cell without scaling its marks or text.
// Each is hidden from screen readers, because its values are also in the text beside it.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TICK_FRACTIONS = [0, 0.25, 0.5, 0.75, 1];
const MIN_BAR_FRACTION = 0.02; // A non-zero value stays visible.

const toPercentage = (fraction) => `${100 * fraction}%`;
const scaleBar = (value, maxValue) => (value ? Math.max(value / maxValue, MIN_BAR_FRACTION) : 0);

function createShape(tagName, attributes, ...children) {
  const shape = document.createElementNS(SVG_NAMESPACE, tagName);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.append(...children);
  return shape;
}

const createPlot = (...shapes) => createShape("svg", { class: "plot", "aria-hidden": "true" }, ...shapes);

// Return an estimate and its interval, on an axis from 0 to 1.
export function plotInterval({ estimate, low, high }) {
  const gridLines = TICK_FRACTIONS.map(toPercentage).map((x) =>
    createShape("line", { class: "grid", x1: x, x2: x, y1: 0, y2: "100%" }),
  );
  const interval = createShape("line", {
    class: "interval", x1: toPercentage(low), x2: toPercentage(high), y1: "50%", y2: "50%",
  });
  const dots = estimate === null ? [] : [createShape("circle", { cx: toPercentage(estimate), cy: "50%", r: 5 })];
  return createPlot(...gridLines, interval, ...dots);
}

// Return the tick labels of `plotInterval`.
export function plotIntervalAxis() {
  const labels = TICK_FRACTIONS.map(toPercentage).map((x) => createShape("text", { x, y: "65%" }, x));
  return createPlot(...labels);
}

export function plotBar(value, maxValue) {
  return createPlot(createShape("rect", { y: "20%", height: "60%", width: toPercentage(scaleBar(value, maxValue)), rx: 2 }));
}

// Return a column for each of `values`, of which the last is still growing.
export function plotTimeSeries(values, maxValue) {
  const columns = values.map((value, index) =>
    createShape("rect", {
      class: index === values.length - 1 ? "incomplete" : "complete",
      x: toPercentage(index / values.length),
      y: toPercentage(1 - scaleBar(value, maxValue)),
      width: toPercentage(0.8 / values.length),
      height: toPercentage(scaleBar(value, maxValue)),
    }),
  );
  return createPlot(createShape("line", { class: "grid", x1: 0, x2: "100%", y1: "100%", y2: "100%" }), ...columns);
}
