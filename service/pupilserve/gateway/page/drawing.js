// Canvas drawing: the preview image with its overlay, and the plots of the last few seconds.

import { createElement } from "./dom.js";

const PLOT_WINDOW_S = 6;
const DEFAULT_PREVIEW_SIZE_PX = 1280;
const MARKER_SIZE_FRACTION = 1 / 240; // of the image's longer side

const rootStyle = getComputedStyle(document.documentElement);
const colourCache = {};
const getColour = (name) => (colourCache[name] ??= rootStyle.getPropertyValue(`--${name}`));

/**
 * Draws `image`, with the pupil or faces of `result`, on a canvas whose longer side is `sizePx`.
 * The coordinates of `result` refer to an image of `result.width` by `result.height`.
 */
export function drawPreview(canvas, image, result, sizePx = DEFAULT_PREVIEW_SIZE_PX) {
  const { width, height, pupil, faces = [], source = "detected", state } = result;
  const markerSizePx = MARKER_SIZE_FRACTION * Math.max(width, height);
  const scale = sizePx / Math.max(width, height);
  [canvas.width, canvas.height] = [width * scale, height * scale];
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.drawImage(image, 0, 0, width, height);
  // A result's origin is the first pixel's centre, and a canvas's is that pixel's corner.
  context.translate(0.5, 0.5);
  context.strokeStyle = context.fillStyle = getColour(state === "closed" ? state : source);
  context.lineWidth = markerSizePx;
  const drawMarker = ({ x, y }) => {
    context.beginPath();
    context.arc(x, y, markerSizePx, 0, 2 * Math.PI);
    context.fill();
  };
  if (pupil) {
    const angleRad = (pupil.angle_deg * Math.PI) / 180;
    context.beginPath();
    context.ellipse(pupil.x, pupil.y, pupil.semi_major, pupil.semi_minor, angleRad, 0, 2 * Math.PI);
    context.stroke();
    drawMarker(pupil);
  }
  for (const face of faces) {
    context.strokeRect(...face.box);
    if (state !== "closed") [face.image_left, face.image_right].forEach(drawMarker);
  }
}

/** One scatter plot per series, over a sliding window of `PLOT_WINDOW_S`. */
export class TimeSeriesPlots {
  #results = [];
  #plots;

  /** A series has a `title`, a function `getValue(result)`, and the `minSpan` of its y axis. */
  constructor(parent, seriesList) {
    this.#plots = seriesList.map((series) => {
      const [figure, caption, rangeLabel, canvas] = ["figure", "figcaption", "span", "canvas"].map(
        (tag) => createElement(tag),
      );
      caption.append(series.title, rangeLabel);
      figure.append(caption, canvas);
      parent.append(figure);
      return { ...series, rangeLabel, canvas };
    });
  }

  addResult(result) {
    const results = this.#results;
    results.push(result);
    while (results[0].timestamp_s < result.timestamp_s - PLOT_WINDOW_S) results.shift();
  }

  drawPlots() {
    this.#plots.forEach((plot) => this.#drawPlot(plot));
  }

  #drawPlot({ getValue, minSpan, rangeLabel, canvas }) {
    const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
    const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d");
    const values = this.#results.map((result) => getValue(result) ?? NaN);
    const finiteValues = values.filter(Number.isFinite);
    const [min, max] = [Math.min(...finiteValues), Math.max(...finiteValues)];
    const valueSpan = Math.max(max - min, minSpan);
    const decimalPlaces = valueSpan > 1.5 ? 1 : 2;
    rangeLabel.textContent = finiteValues.length
      ? `${min.toFixed(decimalPlaces)} to ${max.toFixed(decimalPlaces)}`
      : "";
    const [axisCentre, axisSpan] = [(min + max) / 2, valueSpan * 1.2];
    const markerSizePx = 3 * devicePixelRatio;
    const latestS = this.#results.at(-1).timestamp_s;
    const xs = this.#results.map(
      ({ timestamp_s }) => (1 + (timestamp_s - latestS) / PLOT_WINDOW_S) * (width - markerSizePx),
    );
    this.#results.forEach(({ state }, index) => {
      if (state === "open") return;
      context.fillStyle = getColour(state ?? "lost");
      context.fillRect(xs[index], 0, (xs[index + 1] ?? width) - xs[index] + 1, height);
    });
    this.#results.forEach(({ source }, index) => {
      const y = (0.5 - (values[index] - axisCentre) / axisSpan) * height;
      context.fillStyle = getColour(source);
      context.fillRect(xs[index], y - markerSizePx / 2, markerSizePx, markerSizePx);
    });
  }
}
