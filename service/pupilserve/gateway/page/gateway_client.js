// HTTP requests and WebSocket streams to the gateway. Every failure is reported as a PageError.

import { formatSentence, PageError } from "./errors.js";

const JPEG_QUALITY = 0.95;
const TIMESTAMP_BYTES = 8;
const RESPONSE_TIMEOUT_S = 30;
const MAX_FRAMES_IN_FLIGHT = 8;

const HINTS_BY_ERROR_KIND = {
  overloaded: "Choose Play again in a moment.",
  unavailable: "Choose Play again once the gateway is ready.",
  idle: "A browser sends no frames from a hidden tab. Choose Play again.",
};

let apiKey = "";

export function setApiKey(key) {
  apiKey = key;
}

export function hasApiKey() {
  return apiKey !== "";
}

function parseErrorResponse({ error: kind, detail }) {
  const message = `${formatSentence(detail)} ${HINTS_BY_ERROR_KIND[kind] ?? ""}`.trim();
  return new PageError(message, { kind });
}

function createUnreachableError(cause) {
  return new PageError(
    `The gateway at ${location.host} is not responding. Check that it is running ` +
      "(pupilserve serve starts one), then choose Play again.",
    { cause },
  );
}

/** Sends a POST if there is a `body`, and otherwise a GET. Resolves to the response's body. */
export async function fetchBlob(path, signal, body) {
  const headers = { Authorization: `Bearer ${apiKey}` };
  let response, content;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", body, headers, signal });
    content = await response.blob();
  } catch (error) {
    throw createUnreachableError(error);
  }
  if (response.ok) return content;
  const errorResponse = await new Response(content).json().catch(() => null);
  if (errorResponse?.error) throw parseErrorResponse(errorResponse);
  throw new PageError(
    `A proxy in front of the gateway responded with HTTP ${response.status}. ` +
      "Check the proxy, and that the gateway is running.",
  );
}

export async function fetchJson(path, signal, body) {
  return JSON.parse(await (await fetchBlob(path, signal, body)).text());
}

/** Returns `headerBytes` zeros, then the JPEG. Avoids `toBlob`, which waits for an idle page. */
export function encodeJpeg(canvas, headerBytes = 0) {
  const jpeg = atob(canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
  const bytes = new Uint8Array(headerBytes + jpeg.length);
  for (let index = 0; index < jpeg.length; index++) {
    bytes[headerBytes + index] = jpeg.charCodeAt(index);
  }
  return bytes;
}

/** A tracking stream over a WebSocket. It closes when `signal` aborts. */
export class TrackingStream {
  #socket;
  #pendingRequests = []; // the gateway responds to the configuration, then to each frame, in order
  #responsePromises = [];
  #lastTargetMessage = JSON.stringify({ target: null });
  #timeoutTimer;
  #onError;

  /** Resolves once the gateway has accepted `options`. Failures go to `onError` instead. */
  static async open(options, signal, onError) {
    signal.throwIfAborted();
    const stream = new TrackingStream(signal, onError);
    await stream.#sendConfig(options);
    return stream;
  }

  constructor(signal, onError) {
    const url = new URL("v1/track", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(url));
    this.#onError = onError;
    socket.onmessage = ({ data }) => this.#handleMessage(JSON.parse(data));
    socket.onclose = () => this.#diagnoseDisconnect(signal).catch(onError);
    signal.addEventListener("abort", () => {
      socket.onclose = socket.onmessage = null;
      socket.close();
      clearTimeout(this.#timeoutTimer);
    });
  }

  /**
   * Resolves when fewer than `MAX_FRAMES_IN_FLIGHT` frames await a result (backpressure).
   * `onResult` receives the frame's result, with the round-trip time added as `latency_ms`.
   */
  async sendFrame({ canvas, timestampS, target = null }, onResult) {
    const targetMessage = JSON.stringify({ target }); // applies to all subsequent frames
    if (targetMessage !== this.#lastTargetMessage) {
      this.#lastTargetMessage = targetMessage;
      this.#socket.send(targetMessage);
    }
    const message = encodeJpeg(canvas, TIMESTAMP_BYTES);
    new DataView(message.buffer).setFloat64(0, timestampS, true);
    const sentMs = performance.now();
    this.#socket.send(message);
    this.#expectResponse((result) =>
      onResult({ ...result, latency_ms: performance.now() - sentMs }),
    );
    if (this.#responsePromises.length >= MAX_FRAMES_IN_FLIGHT) await this.#responsePromises.shift();
  }

  /** Resolves when every message sent so far has its response. */
  async waitForResponses() {
    await this.#responsePromises.at(-1);
  }

  #sendConfig(options) {
    this.#socket.onopen = () => this.#socket.send(JSON.stringify({ ...options, api_key: apiKey }));
    this.#expectResponse(() => {});
    return this.waitForResponses();
  }

  #expectResponse(onResponse) {
    const promise = new Promise((resolve) => this.#pendingRequests.push({ onResponse, resolve }));
    this.#responsePromises.push(promise);
    if (this.#pendingRequests.length === 1) this.#resetTimeout();
  }

  #handleMessage(message) {
    if (message.detail) return this.#onError(parseErrorResponse(message));
    const { onResponse, resolve } = this.#pendingRequests.shift();
    this.#resetTimeout();
    onResponse(message);
    resolve();
  }

  #resetTimeout() {
    clearTimeout(this.#timeoutTimer);
    if (!this.#pendingRequests.length) return;
    this.#timeoutTimer = setTimeout(
      () => this.#onError(createUnreachableError()),
      RESPONSE_TIMEOUT_S * 1000,
    );
  }

  /** Always rejects. Browsers hide why a WebSocket closed, so an HTTP request finds the cause. */
  async #diagnoseDisconnect(signal) {
    await fetchBlob("healthz", signal);
    throw new PageError(
      "The gateway is running, but the stream was disconnected. Choose Play again. " +
        "Any proxy must forward WebSockets and the original Host header.",
    );
  }
}
