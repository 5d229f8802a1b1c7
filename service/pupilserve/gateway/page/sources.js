// The page's input sources. Each has a `name` and a method `play(run)`; page.js creates `run`.
// `play` resolves to the final status text, or to undefined for the default text.

import { showGaze, TargetSequence } from "./calibration_screen.js";
import { formatSentence, PageError } from "./errors.js";
import { isVideo, openCamera, openVideo } from "./frame_readers.js";
import { encodeJpeg, fetchBlob, fetchJson, TrackingStream } from "./gateway_client.js";
import { ResultsView, showPreview } from "./results_view.js";

const NO_DETECTION_TEXTS_BY_SUBJECT = {
  eye: "No pupil in this image.",
  face: "No face in this image.",
  "": "No face and no pupil in this image.",
};

const formatPoint = ({ x, y }) => `(${x.toFixed(1)}, ${y.toFixed(1)})`;

export function createFileSource(file) {
  const play = async (run) => {
    try {
      await file.slice(0, 1).arrayBuffer();
    } catch (cause) {
      throw new PageError(
        `${file.name} cannot be read: it is a directory, or has changed since it was selected. ` +
          "Open a file.",
        { cause },
      );
    }
    return isVideo(file)
      ? trackFrames(await openVideo(file, run.signal), run)
      : processImage(file, run);
  };
  return { name: file.name, play };
}

export const demoSource = {
  name: "the demo eye",
  async play(run) {
    const file = new File([await fetchBlob("static/demo.mp4", run.signal)], "demo.mp4");
    const { focal_px, targets } = await fetchJson("static/demo.json", run.signal);
    const settings = { subject: "eye", mode: run.settings.mode, focal_px };
    const selectTarget = (timeS) => {
      const target = targets.find(({ start_s, end_s }) => start_s <= timeS && timeS < end_s);
      return target && [target.x, target.y];
    };
    return trackFrames(await openVideo(file, run.signal), { ...run, settings }, { selectTarget });
  },
};

export const cameraSource = {
  name: "the camera",
  async play(run) {
    const reader = await openCamera(run.settings.cameraId, run.signal);
    run.onCameraOpened(reader.deviceId);
    const targetSequence = run.onFitResult && new TargetSequence(run.signal, run.onFitResult);
    return trackFrames(reader, run, targetSequence);
  },
};

/** If `subject` is empty, tries face detection first and falls back to near-eye detection. */
async function detectPupils(image, subject, signal) {
  const faceResult = subject !== "eye" && (await fetchJson("v1/face", signal, image));
  if (subject === "face" || faceResult.faces?.length) return faceResult;
  return fetchJson("v1/eye", signal, image);
}

async function processImage(file, { settings, signal }) {
  const result = await detectPupils(file, settings.subject, signal);
  // Show the gateway's decoding: it reads more formats than a browser, and applies the EXIF
  // orientation of some that a browser does not.
  const image = await createImageBitmap(await fetchBlob("v1/preview", signal, file));
  signal.throwIfAborted();
  showPreview(image, result);
  return formatImageResult(result, settings.subject);
}

function formatImageResult({ pupil, faces }, subject) {
  if (faces?.length) {
    return faces
      .map(
        (face) => `Pupils at ${formatPoint(face.image_left)} and ${formatPoint(face.image_right)}`,
      )
      .join("\n");
  }
  if (!pupil) return NO_DETECTION_TEXTS_BY_SUBJECT[subject];
  const diameter = (2 * pupil.semi_major).toFixed(1);
  const confidence = pupil.confidence.toFixed(2);
  return `Pupil at ${formatPoint(pupil)}, diameter ${diameter} px, confidence ${confidence}`;
}

/** Classifies the subject by a majority vote over the reader's samples. */
async function isFaceVideo(reader, signal) {
  let [faceCount, eyeCount] = [0, 0];
  for await (const canvas of reader.readSamples()) {
    const result = await detectPupils(encodeJpeg(canvas), "", signal);
    if (result.faces) faceCount += 1;
    if (result.pupil) eyeCount += 1;
  }
  // A camera with no detections is most often a webcam with nobody in front of it yet.
  return faceCount + eyeCount ? faceCount >= eyeCount : "deviceId" in reader;
}

function createFrameError(message, { calibration }) {
  const hint = calibration ? " Choose Clear calibration to continue without it." : "";
  return new PageError(formatSentence(message) + hint);
}

/** The optional `targetSequence` has `selectTarget(timestampS)`, and may have `addResult`. */
async function trackFrames(reader, { settings, signal, onError, onRunning }, targetSequence) {
  const { subject, mode, focal_px, calibration } = settings;
  const face = subject ? subject === "face" : await isFaceVideo(reader, signal);
  const options = { mode, face, ...(!face && { focal_px, calibration }) };
  const stream = await TrackingStream.open({ ...options, live: reader.isLive }, signal, onError);
  signal.throwIfAborted();
  const hasGaze = Boolean(targetSequence ?? options.calibration);
  const view = new ResultsView(reader, { ...options, hasGaze }, signal);
  let description;
  try {
    for await (const frame of reader.readFrames()) {
      signal.throwIfAborted();
      const { canvas, timestampS } = frame;
      if (!description) {
        description = `${face ? "a face" : "one eye"}, ${canvas.width} x ${canvas.height} px`;
        onRunning(description, face);
      }
      const target = targetSequence?.selectTarget(timestampS);
      await stream.sendFrame({ ...frame, target }, (result) => {
        // The page encodes all frames alike, so if one is rejected the rest would be too.
        if (result.error) return onError(createFrameError(result.error, options));
        view.addResult(result, canvas);
        targetSequence?.addResult?.(result, frame);
        if (result.source !== "dropped") showGaze(result.gaze);
      });
    }
  } finally {
    await stream.waitForResponses(); // the frames before a decoding error are still counted
  }
}
