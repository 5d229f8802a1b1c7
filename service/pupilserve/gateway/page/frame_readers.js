// Frame readers for cameras and video files. A reader releases its resources when `signal` aborts.
//
//   isLive         true if frames keep arriving without waiting for the gateway
//   skippedCount   the number of frames that the browser has skipped so far
//   readSamples()  yields a few canvases, for classifying the subject as a face or an eye
//   readFrames()   yields { canvas, timestampS } for each frame, at its original size

import { createElement } from "./dom.js";
import { PageError } from "./errors.js";
import {
  BlobSource,
  Input,
  MATROSKA,
  MP4,
  QTFF,
  VideoSampleSink,
  WEBM,
} from "./vendor/mediabunny.js";

const SAMPLE_COUNT = 5;
const LIVE_SAMPLE_INTERVAL_MS = 200; // a camera's first frames are dark
const MAX_PLAYBACK_DRIFT_MS = 1000; // beyond this, the playback clock is reset
const DURATION_TOLERANCE_S = 1; // muxers round a file's declared duration
const MAX_BOX_HEADER_BYTES = 16;
const SUPPORTED_VIDEO_SUFFIX = /\.(m4v|mkv|mov|mp4|webm)$/i;
const UNSUPPORTED_VIDEO_SUFFIX = /\.(avi|flv|h26[45]|hevc|m2ts|mjpe?g|mpe?g|mts|ts|wmv|y4m)$/i;
const OUTPUT_SUFFIXES_BY_FLAG = { "-o": ".csv", "--overlay": "-overlay.mp4", "--report": ".html" };

const CAMERA_ERROR_MESSAGES = {
  NotAllowedError:
    "This page is not allowed to use the camera. Allow it with the icon in the address bar, " +
    "or in the system's privacy settings, then choose Webcam again.",
  NotFoundError: "No camera was found. Connect one, then choose Webcam again.",
  OverconstrainedError:
    "The selected camera is disconnected. Connect it or select another, then choose Webcam again.",
  NotReadableError:
    "The camera did not start. Close any other program that uses it, then choose Webcam again.",
};

const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

function renderCanvas(width, height, draw) {
  const canvas = createElement("canvas", { width, height });
  draw(canvas.getContext("2d", { alpha: false, willReadFrequently: true }));
  return canvas;
}

/** Calls `release` when `signal` aborts. If it already has, calls `release` now and throws. */
function releaseOnAbort(signal, release) {
  if (signal.aborted) release();
  signal.throwIfAborted();
  signal.addEventListener("abort", release);
}

export function isVideo(file) {
  return (
    file.type.startsWith("video/") ||
    SUPPORTED_VIDEO_SUFFIX.test(file.name) ||
    UNSUPPORTED_VIDEO_SUFFIX.test(file.name)
  );
}

export async function openCamera(deviceId, signal) {
  if (!navigator.mediaDevices) {
    throw new PageError(
      "Browsers allow camera access only on localhost or over HTTPS. " +
        "Open this page at such an address.",
    );
  }
  // Resizing would change the focal length in pixels.
  const constraints = { resizeMode: "none", ...(deviceId && { deviceId: { exact: deviceId } }) };
  const stream = await navigator.mediaDevices
    .getUserMedia({ video: constraints })
    .catch((cause) => {
      const message = CAMERA_ERROR_MESSAGES[cause.name] ?? CAMERA_ERROR_MESSAGES.NotReadableError;
      throw new PageError(message, { cause });
    });
  const [track] = stream.getVideoTracks();
  releaseOnAbort(signal, () => track.stop());
  const disconnectError = new PageError("The camera stopped. Reconnect it, then choose Webcam.");
  const reader = new VideoElementReader({ srcObject: stream }, disconnectError, signal);
  track.onended = () => reader.markFailed();
  return Object.assign(reader, { deviceId: track.getSettings().deviceId });
}

export async function openVideo(file, signal) {
  const input = new Input({ source: new BlobSource(file), formats: [MP4, QTFF, WEBM, MATROSKA] });
  releaseOnAbort(signal, () => input.dispose());
  const track = await input.getPrimaryVideoTrack().catch(() => {
    const reason = SUPPORTED_VIDEO_SUFFIX.test(file.name)
      ? "the file is corrupt"
      : "only MP4, MOV, WebM and MKV are supported";
    throw createPlaybackError(file, reason);
  });
  if (!track) throw createPlaybackError(file, "the file is corrupt or has no video track");
  const codec = (await track.getCodec()) ?? (await track.getInternalCodecId());
  const codecError = createPlaybackError(file, `there is no decoder for the codec ${codec}`);
  if (window.VideoDecoder) {
    if (!(await track.canDecode())) throw codecError;
    return new WebCodecsReader(file, track);
  }
  // WebCodecs needs a secure context (localhost or HTTPS), so fall back to a video element.
  const mimeType = `video/mp4; codecs="${await track.getCodecParameterString()}"`;
  if (codec !== "vp8" && !createElement("video").canPlayType(mimeType)) throw codecError;
  const { packetCount } = await track.computePacketStats();
  const src = URL.createObjectURL(file);
  releaseOnAbort(signal, () => URL.revokeObjectURL(src));
  const decodeError = createPlaybackError(file, "the file is corrupt");
  return new VideoElementReader({ src }, decodeError, signal, packetCount);
}

function quoteShellPath(fileName) {
  const path = fileName.startsWith("-") ? `./${fileName}` : fileName;
  if (/^[\w./-]+$/.test(path)) return path;
  // Double quotes work in every shell, but these characters stay special inside them.
  return /["$`\\!]/.test(path) ? `'${path.replaceAll("'", "'\\''")}'` : `"${path}"`;
}

/** The error for an unplayable `file`, with the `pupilserve track` command to run instead. */
function createPlaybackError(file, reason) {
  const stem = file.name.replace(/\.[^.]*$/, "");
  const flags = Object.entries(OUTPUT_SUFFIXES_BY_FLAG).map(
    ([flag, suffix]) => `${flag} ${quoteShellPath(stem + suffix)}`,
  );
  return new PageError(
    `This browser cannot play ${file.name}: ${reason}. The command below reads more formats, ` +
      "and continues past corrupt frames. Run it in the file's directory, and add --face if the " +
      "video shows a face:",
    { command: `pupilserve track ${quoteShellPath(file.name)} ${flags.join(" ")}` },
  );
}

/** Whether a media data box (`mdat`) of an MP4 or MOV `file` extends past the end of the file. */
async function hasTruncatedMediaBox(file) {
  for (let offset = 0; offset + MAX_BOX_HEADER_BYTES <= file.size;) {
    const header = await file.slice(offset, offset + MAX_BOX_HEADER_BYTES).arrayBuffer();
    const view = new DataView(header);
    // A size of 1 means that a 64-bit size follows the type, and 0 means "to the end of the file".
    const size = view.getUint32(0) === 1 ? Number(view.getBigUint64(8)) : view.getUint32(0);
    if (size === 0) break;
    offset += size;
    if (offset > file.size) return new TextDecoder().decode(header.slice(4, 8)) === "mdat";
  }
  return false;
}

/** Decodes every frame of a file, in real time, or more slowly if the consumer is slower. */
class WebCodecsReader {
  isLive = false;
  skippedCount = 0;
  #file;
  #track;
  #sink;

  constructor(file, track) {
    [this.#file, this.#track, this.#sink] = [file, track, new VideoSampleSink(track)];
  }

  async *readSamples() {
    try {
      const startS = await this.#track.getFirstTimestamp();
      const endS = await this.#track.computeDuration();
      for (let index = 0; index < SAMPLE_COUNT; index++) {
        const timestampS = startS + ((index + 0.5) / SAMPLE_COUNT) * (endS - startS);
        const sample = await this.#sink.getSample(timestampS);
        if (sample) yield WebCodecsReader.#convertToCanvas(sample);
      }
    } catch {
      // `readFrames` hits the same decoding error, and reports it with its frame count.
    }
  }

  async *readFrames() {
    let frameCount = 0;
    let clockOriginMs = -Infinity; // the `performance.now()` at which timestamp 0 is due
    const createCorruptFileError = () =>
      createPlaybackError(
        this.#file,
        `the file is corrupt or truncated after ${frameCount} frames`,
      );
    try {
      for await (const sample of this.#sink.samples()) {
        const timestampS = sample.timestamp;
        const canvas = WebCodecsReader.#convertToCanvas(sample);
        frameCount += 1;
        if (timestampS < 0) continue; // trimmed off by a video editor
        // Positive if the frame is early.
        const delayMs = clockOriginMs + 1000 * timestampS - performance.now();
        if (Math.abs(delayMs) > MAX_PLAYBACK_DRIFT_MS) {
          clockOriginMs = performance.now() - 1000 * timestampS;
        } else if (delayMs > 0) {
          await sleep(delayMs);
        }
        yield { canvas, timestampS };
      }
    } catch {
      throw createCorruptFileError();
    }
    const { packetCount } = await this.#track.computePacketStats();
    if (frameCount < Math.max(packetCount, 1) || (await this.#isTruncated())) {
      throw createCorruptFileError();
    }
  }

  /** Mediabunny treats a truncated file as a shorter one, and reports no error. */
  async #isTruncated() {
    const { input } = this.#track;
    const missingS = (await input.getDurationFromMetadata()) - (await input.computeDuration());
    if (missingS > DURATION_TOLERANCE_S) return true;
    return [MP4, QTFF].includes(await input.getFormat()) && hasTruncatedMediaBox(this.#file);
  }

  /** Also closes `sample`. */
  static #convertToCanvas(sample) {
    const canvas = renderCanvas(sample.displayWidth, sample.displayHeight, (context) =>
      sample.draw(context, 0, 0),
    );
    sample.close();
    return canvas;
  }
}

/** Captures frames from a playing video element, which skips those it cannot present in time. */
class VideoElementReader {
  isLive = true;
  skippedCount = 0;
  #video = createElement("video", { muted: true, playsInline: true });
  #fileFrameCount;
  #error;
  #hasFailed = false;
  #pendingFrame; // the `resolve` and `reject` of the promise for the next frame

  /**
   * `source` has the element's `src` or `srcObject`. `error` is thrown if playback fails.
   * `fileFrameCount` is undefined for a camera.
   */
  constructor(source, error, signal, fileFrameCount) {
    const video = Object.assign(this.#video, source);
    this.#fileFrameCount = fileFrameCount;
    this.#error = error;
    video.onended = () => (fileFrameCount ? this.#pendingFrame?.resolve() : this.markFailed());
    video.onerror = () => this.markFailed();
    releaseOnAbort(signal, () => {
      video.pause();
      video.srcObject = null;
    });
  }

  markFailed() {
    this.#hasFailed = true;
    this.#pendingFrame?.reject(this.#error);
  }

  async *readSamples() {
    for (let index = 0; index < SAMPLE_COUNT && (await this.#waitForFrame()); index++) {
      yield this.#captureFrame();
      await sleep(LIVE_SAMPLE_INTERVAL_MS);
    }
  }

  async *readFrames() {
    if (this.#fileFrameCount) this.#video.load(); // rewinds after `readSamples`
    let capturedCount = 0;
    let initialPlayedCount;
    for (let metadata; (metadata = await this.#waitForFrame());) {
      // `presentedFrames` omits late frames, and not every browser updates `totalVideoFrames`.
      const playedCount = Math.max(
        metadata.presentedFrames,
        this.#video.getVideoPlaybackQuality().totalVideoFrames,
      );
      initialPlayedCount ??= playedCount - 1;
      capturedCount += 1;
      this.skippedCount = Math.max(playedCount - initialPlayedCount - capturedCount, 0);
      const timestampS = this.#fileFrameCount
        ? metadata.mediaTime
        : (metadata.captureTime ?? metadata.presentationTime) / 1000;
      yield { canvas: this.#captureFrame(), timestampS };
    }
    this.skippedCount = this.#fileFrameCount - capturedCount;
  }

  /** Resolves to the metadata of the next presented frame, or to undefined at the file's end. */
  #waitForFrame() {
    const video = this.#video;
    if (this.#hasFailed) throw this.#error;
    if (video.ended) return;
    if (video.paused) video.play().catch(() => {}); // a failure also fires the error event
    return new Promise((resolve, reject) => {
      video.requestVideoFrameCallback((_, metadata) => resolve(metadata));
      this.#pendingFrame = { resolve, reject };
    });
  }

  #captureFrame() {
    const video = this.#video;
    return renderCanvas(video.videoWidth, video.videoHeight, (context) =>
      context.drawImage(video, 0, 0),
    );
  }
}
