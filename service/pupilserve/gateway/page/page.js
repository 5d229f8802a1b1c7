// The page's state machine, and the event handlers that drive it.
//
//   idle -> starting -> running -> finished | stopped | failed
//
// `startRun` moves from any phase to `starting`. Each run has its own abort signal, which releases
// its camera, stream and requests. Only the current run may change the phase.

import { openScreen, setScreenText, showGaze } from "./calibration_screen.js";
import { createElement, getElement } from "./dom.js";
import { formatSentence, PageError } from "./errors.js";
import { hasApiKey, setApiKey, TrackingStream } from "./gateway_client.js";
import { clearResults, formatGazeValue } from "./results_view.js";
import { cameraSource, createFileSource, demoSource } from "./sources.js";

const API_KEY_PATTERN = /^[!-~]+$/;
const FOCAL_LENGTH_PATTERN = /^\d+([.,]\d{1,2}|\.\d*)?$/;
const MAX_CALIBRATION_BYTES = 65_536;

let state = { phase: "idle", statusText: "" };
let abortController = new AbortController();
let calibration;
let focalPx;

const isActive = () => state.phase === "starting" || state.phase === "running";

function updateState(changes) {
  state = { ...state, ...changes };
  if (!isActive()) {
    abortController.abort();
    getElement("screen").close();
  }
  renderControls();
}

async function startRun(source, { isCalibrating = false } = {}) {
  abortController.abort();
  const { signal } = (abortController = new AbortController());
  const ignoreAfterAbort =
    (callback) =>
    (...args) =>
      signal.aborted || callback(...args);
  clearResults();
  showGaze(null);
  state = { source, isCalibrating };
  updateState({ phase: "starting", statusText: `Opening ${source.name}…` });
  const run = {
    signal,
    settings: {
      cameraId: getElement("camera").value,
      subject: isCalibrating ? "eye" : getElement("subject").value,
      mode: getElement("mode").value,
      focal_px: focalPx,
      calibration: isCalibrating ? undefined : calibration,
    },
    onError: ignoreAfterAbort(handleError),
    onCameraOpened: updateCameraList,
    onRunning: ignoreAfterAbort((description, isFace) => {
      const statusText = `Tracking ${source.name}: ${description}.`;
      updateState({ phase: "running", isFace, description, statusText });
    }),
    onFitResult: isCalibrating ? ignoreAfterAbort(finishCalibration) : undefined,
  };
  const finishRun = (statusText = `Finished ${source.name}: ${state.description}.`) =>
    updateState({ phase: "finished", statusText });
  await source.play(run).then(ignoreAfterAbort(finishRun), run.onError);
}

function handleError(error) {
  if (!(error instanceof PageError)) reportError(error);
  if (error.kind === "unauthenticated") {
    updateState({ phase: "failed", statusText: "" });
    promptForApiKey(hasApiKey() ? "The API key is incorrect." : "");
  } else {
    updateState({ phase: "failed", statusText: error.message, command: error.command });
  }
}

/** Restarts the current source with the new settings, but never turns on a camera that is off. */
function applySettings() {
  const canReplay = state.source && state.source !== cameraSource && state.phase !== "stopped";
  if (isActive() || canReplay) startRun(state.source);
}

function renderControls() {
  const { phase, source, statusText, command, isFace, isCalibrating } = state;
  const isNearEyeCamera = phase === "running" && source === cameraSource && !isFace;
  document.body.dataset.phase = phase;
  getElement("status").textContent = statusText;
  getElement("status").classList.toggle("error", phase === "failed");
  getElement("command").textContent = command ?? "";
  getElement("stop").disabled = !isActive();
  getElement("replay").disabled = isActive() || !source;
  getElement("calibrate").disabled = !isNearEyeCamera;
  getElement("recalibrate").hidden = isCalibrating;
  getElement("show-gaze").hidden = !(calibration && isNearEyeCamera);
  getElement("save-calibration").hidden = getElement("clear-calibration").hidden = !calibration;
  getElement("calibration-status").textContent = calibration
    ? `Calibrated, with an error of ${formatGazeValue(calibration.error)} in the targets' units.`
    : "For gaze, choose Webcam with a camera close to one eye, then Calibrate. " +
      "For the diameter in millimetres, enter that camera's focal length.";
}

function promptForApiKey(errorText) {
  getElement("key-form").hidden = false;
  getElement("key-error").textContent = errorText;
  getElement("key").select();
}

function submitApiKey(event) {
  event.preventDefault();
  const key = getElement("key").value.trim();
  if (!API_KEY_PATTERN.test(key)) {
    return promptForApiKey(
      "An API key cannot contain spaces, curly quotes or accents. Paste it again as plain text.",
    );
  }
  setApiKey(key);
  getElement("key-form").hidden = true;
  startRun(state.source);
}

async function updateCameraList(selectedId) {
  const devices = await navigator.mediaDevices.enumerateDevices();
  const cameras = devices.filter((device) => device.kind === "videoinput");
  const options = cameras.map(
    ({ label, deviceId }) => new Option(label, deviceId, false, deviceId === selectedId),
  );
  getElement("camera").replaceChildren(...(cameras.length > 1 ? options : []));
  getElement("camera").parentElement.hidden = cameras.length < 2;
}

function updateFocalLength() {
  const text = getElement("focal-length").value.trim();
  const isValid = text === "" || FOCAL_LENGTH_PATTERN.test(text);
  getElement("focal-length-error").textContent = isValid
    ? ""
    : "Enter a number of pixels, such as 283.";
  focalPx = isValid && text ? Number(text.replace(",", ".")) : undefined;
  applySettings();
}

function startCalibration() {
  openScreen("Keep your head still, and look at the centre of the ring wherever it appears.");
  startRun(cameraSource, { isCalibrating: true });
}

function finishCalibration(fitResult) {
  calibration = fitResult.calibration;
  updateState({ isCalibrating: false });
  setScreenText(
    calibration
      ? `Calibrated from ${calibration.targets} targets. The leave-one-out error is ` +
          `${formatGazeValue(calibration.error)} px. The dot shows where you are looking.`
      : `Not calibrated. ${formatSentence(fitResult.error)}`,
  );
}

function saveCalibration() {
  const href = `data:application/json,${encodeURIComponent(JSON.stringify(calibration, null, 2))}`;
  createElement("a", { href, download: "calibration.json" }).click();
}

function clearCalibration() {
  calibration = undefined;
  renderControls();
  applySettings();
}

/**
 * A source that loads the calibration in `file`, then starts `nextSource`, if there is one.
 * It opens a stream with the calibration first, so that the gateway validates it.
 */
function createCalibrationSource(file, nextSource) {
  const createInvalidFileError = (reason) =>
    new PageError(`${file.name} is not a valid calibration. ${reason}`);
  const play = async ({ signal, onError }) => {
    const content = file.slice(0, MAX_CALIBRATION_BYTES);
    const candidate = await new Response(content).json().catch(() => null);
    if (!candidate) {
      throw createInvalidFileError("It is corrupt or not JSON. Calibrate and save again.");
    }
    await TrackingStream.open({ calibration: candidate }, signal, (error) =>
      onError(error.kind === "invalid_input" ? createInvalidFileError(error.message) : error),
    );
    signal.throwIfAborted();
    calibration = candidate;
    if (nextSource) startRun(nextSource);
    return `Loaded ${file.name}. Choose the camera or a video that it was made for.`;
  };
  return { name: file.name, play };
}

function openFile(file) {
  if (!file) return;
  const source = /\.json$/i.test(file.name)
    ? createCalibrationSource(file, isActive() && state.source)
    : createFileSource(file);
  startRun(source);
}

getElement("demo").onclick = () => startRun(demoSource);
getElement("webcam").onclick = () => startRun(cameraSource);
getElement("replay").onclick = () => startRun(state.source);
getElement("stop").onclick = () => updateState({ phase: "stopped", statusText: "Stopped." });
getElement("open").onclick = () => getElement("file").click();
getElement("file").onchange = getElement("calibration-file").onchange = ({ target }) => {
  openFile(target.files[0]);
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  openFile(event.dataTransfer.files[0]);
};

getElement("subject").onchange = getElement("mode").onchange = applySettings;
getElement("camera").onchange = () => startRun(cameraSource);
getElement("focal-length").onchange = updateFocalLength;
getElement("key-form").onsubmit = submitApiKey;

getElement("calibrate").onclick = getElement("recalibrate").onclick = startCalibration;
getElement("show-gaze").onclick = () =>
  openScreen("The dot shows where you are looking, if the calibration was made on this screen.");
getElement("screen").onclose = () => isActive() && state.isCalibrating && startRun(state.source);
getElement("save-calibration").onclick = saveCalibration;
getElement("clear-calibration").onclick = clearCalibration;
getElement("load-calibration").onclick = () => getElement("calibration-file").click();

clearResults();
renderControls();
