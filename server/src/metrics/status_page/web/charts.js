// Charts, drawn at the width that they are shown at so that their text keeps its size.

import { html, svg } from "./dom.js";
import { bytes, count, duration, percent } from "./format.js";

/** @import { Curve } from "./report.js" */
/** @typedef {{ top: number, label: (value: number) => string }} Axis Rises from 0. */
/** @typedef {{ age: number, value: number }} Point Seconds ago. A value of NaN is a gap. */
/** @typedef {{ style: "first" | "second" | "guide", points: Point[] }} Series */

const HEIGHT = 150;
const [ABOVE, BELOW] = [10, 20];
/** So much of an axis fits in the margin above it. */
const OVERSHOOT = 1.05;
const CHARACTER_WIDTH = 7;
const MINUTES_MAX = 5;
/** Below this hit ratio, no word fits under a point. */
const ROOM_FOR_NOW = 0.2;

/** @type {Axis} */
export const RATIO_AXIS = { top: 1, label: percent };

/**
 * An axis that reaches `most`, with round numbers at its top and its middle.
 * @param {number} most
 * @param {Axis["label"]} label
 * @returns {Axis}
 */
export function axisTo(most, label) {
  const half = Math.max(most, 2) / 2;
  const decade = 10 ** Math.floor(Math.log10(half));
  const step = [1, 2, 3, 4, 5, 6, 8].find((multiple) => multiple * decade >= half) ?? 10;
  return { top: 2 * step * decade, label };
}

/**
 * Ends at the limit if that is high enough, or else at a power of two.
 * @param {number} most
 * @param {number} limit
 * @returns {Axis}
 */
export function memoryAxis(most, limit) {
  const power = 2 ** Math.max(20, Math.ceil(Math.log2(most)));
  return { top: limit > 0 && most <= limit * OVERSHOOT ? limit : power, label: bytes };
}

/** A frame with a labelled vertical axis. Across it, places run from 0 to 1. */
class Plot {
  /**
   * @param {number} width
   * @param {Axis} axis
   * @param {string} description
   */
  constructor(width, axis, description, height = HEIGHT) {
    const ticks = [0, axis.top / 2, axis.top];
    const left = 11 + CHARACTER_WIDTH * Math.max(...ticks.map((tick) => axis.label(tick).length));
    this.x = (/** @type {number} */ place) => left + place * (width - left);
    this.y = (/** @type {number} */ value) =>
      ABOVE + (1 - value / axis.top) * (height - ABOVE - BELOW);
    const viewBox = `0 0 ${width} ${height}`;
    this.element = svg("svg", { viewBox, role: "img", "aria-label": description });
    for (const tick of ticks) {
      this.add("path", { class: "grid", d: `M${left} ${this.y(tick)}H${width}` });
      this.add(
        "text",
        { x: left - 8, y: this.y(tick) + 4, "text-anchor": "end" },
        axis.label(tick),
      );
    }
  }

  /** @param {Parameters<typeof svg>} shape */
  add(...shape) {
    this.element.append(svg(...shape));
  }

  /**
   * @param {number} place
   * @param {string} text
   */
  labelBelow(place, text, style = "") {
    const anchor = place === 0 ? "start" : place === 1 ? "end" : "middle";
    const [x, y] = [this.x(place), this.y(0) + 16];
    this.add("text", { class: style, x, y, "text-anchor": anchor }, text);
  }

  /**
   * @param {Series["style"]} style
   * @param {[place: number, value: number][]} points
   */
  line(style, points) {
    const path = points.map(([place, value]) => `${this.x(place)} ${this.y(value)}`).join("L");
    // The last stroke, of no length, makes a lone point a dot.
    this.add("path", { class: `line ${style}`, d: `M${path}h0` });
    if (style === "first") {
      const d = `M${path}V${this.y(0)}H${this.x(points[0][0])}Z`;
      this.add("path", { class: `area ${style}`, d });
    }
  }
}

/**
 * The stretches between gaps.
 * @param {Point[]} points
 */
function runs(points) {
  const found = /** @type {Point[][]} */ ([[]]);
  for (const point of points) {
    if (Number.isNaN(point.value)) found.push([]);
    else found[found.length - 1].push(point);
  }
  return found.filter((run) => run.length > 0);
}

/**
 * @param {number} width
 * @param {Axis} axis
 * @param {string} description
 * @param {Series[]} series
 */
export function timeChart(width, axis, description, series) {
  const oldest = series[0].points[0]?.age ?? 0;
  const span = 60 * Math.min(Math.ceil(oldest / 60) || 1, MINUTES_MAX);
  const plot = new Plot(width, axis, description);
  plot.labelBelow(0, `${duration(span)} ago`);
  plot.labelBelow(0.5, span > 60 ? `${span / 120} min` : `${span / 2} s`);
  plot.labelBelow(1, "now");
  for (const { style, points } of series) {
    for (const run of runs(points.filter(({ age }) => age <= span))) {
      plot.line(
        style,
        run.map(({ age, value }) => [1 - age / span, value]),
      );
    }
  }
  return plot.element;
}

/**
 * @param {number} width
 * @param {Curve["points"]} curve
 * @param {number} maxmemory
 */
export function curveChart(width, curve, maxmemory) {
  const sizes = curve.map(({ factor }) => bytes(factor * maxmemory));
  const spoken = curve.map((it, index) => `${percent(it.hit_ratio)} with ${sizes[index]}`);
  const plot = new Plot(width, RATIO_AXIS, `Predicted hit ratio: ${spoken.join(", ")}`);
  const placeOf = (/** @type {number} */ index) => (index + 0.5) / curve.length;
  const slot = plot.x(1 / curve.length) - plot.x(0);
  const allFit = sizes.every((size) => size.length * CHARACTER_WIDTH < slot);
  plot.line(
    "first",
    curve.map((point, index) => [placeOf(index), point.hit_ratio]),
  );
  curve.forEach(({ factor, hit_ratio: ratio }, index) => {
    const [place, isPresent] = [placeOf(index), factor === 1];
    const [x, y, style] = [plot.x(place), plot.y(ratio), isPresent ? "value present" : "value"];
    if (isPresent)
      plot.line("guide", [
        [place, 0],
        [place, ratio],
      ]);
    const tone = isPresent ? "second" : "first";
    plot.add("circle", { class: `mark ${tone}`, cx: x, cy: y, r: isPresent ? 5.5 : 3.5 });
    plot.add("text", { class: style, x, y: y - 9, "text-anchor": "middle" }, percent(ratio));
    // At the foot of its line, unless the point and its value are there.
    const nowAt =
      ratio < ROOM_FOR_NOW
        ? { x, y: y - 23, "text-anchor": "middle" }
        : { x: x + 6, y: plot.y(0) - 6, "text-anchor": "start" };
    if (isPresent) plot.add("text", { class: style, ...nowAt }, "now");
    if (allFit || index % 2 === 0) plot.labelBelow(place, sizes[index], isPresent ? style : "");
  });
  return plot.element;
}

/**
 * @param {number} width
 * @param {number[]} keys
 */
export function shardChart(width, keys) {
  const plot = new Plot(width, axisTo(Math.max(...keys), count), "Keys in each shard", 100);
  const slot = plot.x(1 / keys.length) - plot.x(0);
  keys.forEach((value, shard) => {
    const [x, y] = [plot.x((shard + 0.15) / keys.length), plot.y(value)];
    const bar = { class: "mark first", x, y, width: slot * 0.7, height: plot.y(0) - y };
    plot.add("rect", bar, svg("title", {}, `Shard ${shard}: ${value} keys`));
  });
  plot.labelBelow(0, "shard 0");
  if (keys.length > 1) plot.labelBelow(1, `shard ${keys.length - 1}`);
  return plot.element;
}

/** @param {number} ratio */
export function bar(ratio) {
  const filled = html("div", "");
  filled.style.width = `${100 * (ratio || 0)}%`;
  return html("div", "bar", filled);
}
