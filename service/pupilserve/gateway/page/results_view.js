// The preview, the readouts and the plots of the current source.

import { getElement } from "./dom.js";
import { drawPreview, TimeSeriesPlots } from "./drawing.js";

const NO_VALUE_TEXT = "–";
const RENDER_INTERVAL_MS = 33; // rendering costs more than tracking a frame
const LOST_WARNING_DELAY_S = 2;

const formatCount = (count) => count.toLocaleString("en");
const formatPercent = (fraction, decimalPlaces) => `${(100 * fraction).toFixed(decimalPlaces)}%`;
const getValidDiameterPx = (result) => (result.size_valid ? 2 * result.pupil.semi_major : null);
const getValidDiameterMm = (result) => (result.size_valid ? result.diameter_mm : null);
const hasFocalLength = ({ focal_px, calibration }) => Boolean(focal_px ?? calibration?.focal_px);

function createPlotSeries(options) {
  const { face, hasGaze } = options;
  const createSeries = (title, minSpan, getValue) => ({ title, minSpan, getValue });
  const getPupilPosition = (result) =>
    result.state === "open" ? (result.pupil ?? result.face?.image_left) : null;
  const titleSuffix = face ? ", eye on the left" : "";
  const diameterSeries = hasFocalLength(options)
    ? createSeries("Diameter (mm)", 0.2, getValidDiameterMm)
    : createSeries("Diameter (px)", 2, getValidDiameterPx);
  return [
    createSeries("Openness", 1, (result) => result.openness),
    ...(face ? [] : [diameterSeries]),
    ...["x", "y"].map((axis) =>
      hasGaze
        ? createSeries(`Gaze ${axis}`, 1, (result) => result.gaze?.[axis])
        : createSeries(
            `Pupil ${axis} (px)${titleSuffix}`,
            2,
            (result) => getPupilPosition(result)?.[axis],
          ),
    ),
  ];
}

export function clearResults() {
  document.querySelectorAll("dd").forEach((readout) => (readout.textContent = NO_VALUE_TEXT));
  ["predicted", "warnings", "plots"].forEach((id) => getElement(id).replaceChildren());
  getElement("preview").hidden = true;
  getElement("hint").hidden = false;
}

export function showPreview(image, result, sizePx) {
  getElement("hint").hidden = true;
  getElement("preview").hidden = false;
  drawPreview(getElement("preview"), image, result, sizePx);
}

/** Counts every result of a stream, and renders the latest at most every `RENDER_INTERVAL_MS`. */
export class ResultsView {
  #counts = { detected: 0, predicted: 0, dropped: 0, blink: 0, long_closure: 0 };
  #reader;
  #options;
  #plots;
  #latestFrame;
  #lostSinceS;
  #hasChangedPerson = false;
  #hasEnded = false;
  #lastRenderMs = 0;
  #renderTimer;

  /** When `signal` aborts, the view renders its final values and keeps them on the page. */
  constructor(reader, options, signal) {
    [this.#reader, this.#options] = [reader, options];
    this.#plots = new TimeSeriesPlots(getElement("plots"), createPlotSeries(options));
    signal.addEventListener("abort", () => {
      this.#hasEnded = true;
      this.#renderResults();
    });
  }

  addResult(result, canvas) {
    const counts = this.#counts;
    counts[result.source] += 1;
    if (result.closure) counts[result.closure.kind] += 1;
    if (result.new_person) {
      counts.blink = counts.long_closure = 0;
      this.#hasChangedPerson = true;
    }
    if (result.source !== "dropped") {
      this.#latestFrame = { result, canvas };
      this.#lostSinceS =
        result.state === "lost" ? (this.#lostSinceS ?? result.timestamp_s) : undefined;
      this.#plots.addResult(result);
    }
    this.#renderTimer ??= setTimeout(
      () => this.#renderResults(),
      this.#lastRenderMs + RENDER_INTERVAL_MS - performance.now(),
    );
  }

  #renderResults() {
    clearTimeout(this.#renderTimer);
    [this.#renderTimer, this.#lastRenderMs] = [undefined, performance.now()];
    const counts = this.#counts;
    const trackedCount = counts.detected + counts.predicted;
    const untrackedCount = counts.dropped + this.#reader.skippedCount;
    getElement("frame-count").textContent = formatCount(trackedCount);
    getElement("untracked-count").textContent = formatCount(untrackedCount);
    getElement("warnings").textContent = this.#listWarnings(untrackedCount).join("\n");
    if (!this.#latestFrame) return;
    const { result, canvas } = this.#latestFrame;
    const textsById = {
      state: result.closed_for_s > 0 ? `closed ${result.closed_for_s.toFixed(1)} s` : result.state,
      blinks: `${untrackedCount ? "at least " : ""}${formatCount(counts.blink)}`,
      "long-closures": formatCount(counts.long_closure),
      perclos: this.#formatPerclos(result),
      diameter: formatDiameter(result),
      gaze: result.gaze && [result.gaze.x, result.gaze.y].map(formatGazeValue).join(", "),
      predicted: formatPercent(counts.predicted / trackedCount, 0),
      latency: `${result.latency_ms.toFixed(1)} ms`,
    };
    for (const [id, text] of Object.entries(textsById)) {
      getElement(id).textContent = text ?? NO_VALUE_TEXT;
    }
    const faces = result.face ? [result.face] : [];
    const { width, height } = canvas;
    const sizePx = getElement("preview-area").clientWidth * devicePixelRatio;
    showPreview(canvas, { ...result, faces, width, height }, sizePx);
    this.#plots.drawPlots();
  }

  #formatPerclos({ perclos, state }) {
    if (perclos !== null) return formatPercent(perclos, 1);
    return this.#hasEnded || state === "lost" ? null : "after 10 s";
  }

  #listWarnings(untrackedCount) {
    const droppedCount = this.#counts.dropped;
    const { skippedCount } = this.#reader;
    const result = this.#latestFrame?.result;
    const causes = [
      skippedCount && `the browser skipped ${formatCount(skippedCount)}`,
      droppedCount && `the gateway dropped ${formatCount(droppedCount)} to keep up`,
    ].filter(Boolean);
    return [
      untrackedCount &&
        `Not every frame was tracked, so blinks may be missing: ${causes.join(", and ")}.`,
      this.#hasChangedPerson &&
        "Tracking switched to another person, so the closure counts and PERCLOS were reset.",
      result?.timestamp_s - this.#lostSinceS > LOST_WARNING_DELAY_S &&
        (this.#options.face
          ? "No face was detected. If the video shows one eye, select that under Subject."
          : "No eye was detected. If the video shows a face, select that under Subject."),
      hasFocalLength(this.#options) &&
        result?.pupil &&
        !result.optical_axis &&
        "The diameter in millimetres is available once the eye has looked in several directions.",
      this.#hasEnded &&
        result?.closed_for_s > 0 &&
        `The video ended ${result.closed_for_s.toFixed(2)} s into a closure, which is not counted.`,
    ].filter(Boolean);
  }
}

function formatDiameter(result) {
  const [diameterMm, diameterPx] = [getValidDiameterMm(result), getValidDiameterPx(result)];
  if (diameterMm) return `${diameterMm.toFixed(2)} mm`;
  return diameterPx && `${diameterPx.toFixed(1)} px`;
}

/** `value` is in the targets' units, so it may be hundreds of pixels or a fraction of a screen. */
export function formatGazeValue(value) {
  return value.toLocaleString("en", {
    maximumSignificantDigits: 3,
    maximumFractionDigits: 0,
    roundingPriority: "morePrecision",
    useGrouping: false,
  });
}
