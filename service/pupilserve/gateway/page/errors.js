/**
 * An expected failure, whose message tells the user the cause and the next step.
 * `kind` is the gateway's error kind, if any. `command` is a shell command to show below it.
 */
export class PageError extends Error {
  constructor(message, { kind, command, ...options } = {}) {
    super(message, options);
    Object.assign(this, { kind, command });
  }
}

/** Capitalises one of the gateway's messages and ends it with a full stop. */
export function formatSentence(text) {
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}
