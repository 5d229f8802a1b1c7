// The full-screen dialog that shows the calibration targets, and then the gaze point.
// Its coordinates are CSS pixels.

import { getElement } from "./dom.js";

const INTRODUCTION_DURATION_S = 3;
const TARGET_DURATION_S = 1.5;
const MIN_FRAMES_PER_TARGET = 15; // extends the duration on a slow camera or computer
const FIT_WAIT_FRAME_COUNT = 3; // the fit arrives with the first frame after the last target
const GRID_MIN = 0.1;
const GRID_MAX = 0.9;
// Fractions of the screen's size, ordered so that consecutive targets are adjacent.
const TARGET_POSITIONS = [
  [0.5, 0.5],
  [GRID_MIN, 0.5],
  [GRID_MIN, GRID_MIN],
  [0.5, GRID_MIN],
  [GRID_MAX, GRID_MIN],
  [GRID_MAX, 0.5],
  [GRID_MAX, GRID_MAX],
  [0.5, GRID_MAX],
  [GRID_MIN, GRID_MAX],
];

const dialog = getElement("screen");

/** Hides the element if `position` is null. */
function setMarkerPosition(id, position) {
  const marker = getElement(id);
  marker.hidden = !position;
  if (position) marker.style.translate = `${position[0]}px ${position[1]}px`;
}

/** Call only from a click handler: browsers require user activation for full screen. */
export function openScreen(text) {
  if (!dialog.open) {
    // If full screen is denied, the dialog fills the window instead.
    document.documentElement.requestFullscreen?.().catch(() => {});
    dialog.showModal();
  }
  setScreenText(text);
}

export function setScreenText(text) {
  getElement("screen-text").textContent = text;
}

export function showGaze(gaze) {
  setMarkerPosition("gaze-dot", gaze && [gaze.x, gaze.y]);
}

dialog.addEventListener("close", () => document.fullscreenElement && document.exitFullscreen());
document.addEventListener("fullscreenchange", () => document.fullscreenElement || dialog.close());

/** Shows the targets in sequence, timed by the frames' timestamps, and reports the fit's result. */
export class TargetSequence {
  #index = -1; // into TARGET_POSITIONS; -1 during the introduction
  #targetStartS;
  #targetFrameCount = 0;
  #trailingFrameCount = 0; // frames tracked after the last target
  #fitResult = { error: "the gateway had no data to fit; check that the video shows the pupil" };
  #onFitResult;

  /** `onFitResult` receives either `{ calibration }` or `{ error }`, where `error` is a message. */
  constructor(signal, onFitResult) {
    this.#onFitResult = onFitResult;
    signal.addEventListener("abort", () => this.#showTarget(null));
    this.#showTarget(this.#getPositionPx());
  }

  /** Advances the sequence by one frame. Returns the target to send with that frame, or null. */
  selectTarget(timestampS) {
    this.#targetStartS ??= timestampS;
    this.#targetFrameCount += 1;
    const durationS = this.#index < 0 ? INTRODUCTION_DURATION_S : TARGET_DURATION_S;
    if (
      timestampS - this.#targetStartS >= durationS &&
      this.#targetFrameCount > MIN_FRAMES_PER_TARGET &&
      this.#index < TARGET_POSITIONS.length
    ) {
      this.#index += 1;
      [this.#targetStartS, this.#targetFrameCount] = [timestampS, 0];
      this.#showTarget(this.#getPositionPx());
    }
    return this.#index < 0 ? null : this.#getPositionPx();
  }

  addResult(result, frame) {
    if (result.calibration) this.#fitResult = { calibration: result.calibration };
    if (result.calibration_problem) this.#fitResult = { error: result.calibration_problem };
    const isAfterLastTarget =
      this.#index === TARGET_POSITIONS.length && frame.timestampS >= this.#targetStartS;
    if (!isAfterLastTarget || result.source === "dropped") return;
    this.#trailingFrameCount += 1;
    // The gateway fits again if it estimates the eye's centre only after the last target.
    const isRefit =
      this.#trailingFrameCount > FIT_WAIT_FRAME_COUNT &&
      (result.calibration || result.calibration_problem);
    if (this.#trailingFrameCount === FIT_WAIT_FRAME_COUNT || isRefit) {
      this.#onFitResult(this.#fitResult);
    }
  }

  #getPositionPx() {
    const position = TARGET_POSITIONS[Math.max(this.#index, 0)];
    if (!position) return null;
    const [x, y] = position;
    return [Math.round(x * dialog.clientWidth), Math.round(y * dialog.clientHeight)];
  }

  #showTarget(positionPx) {
    setMarkerPosition("target", positionPx);
    dialog.classList.toggle("calibrating", positionPx !== null && this.#index >= 0);
  }
}
