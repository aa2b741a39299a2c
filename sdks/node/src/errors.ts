import { inspect } from "node:util";

/** What kind of failure an {@link AcklineError} is. Later releases may add codes. */
export type ErrorCode =
  | "invalid_argument"
  | "not_found"
  | "unsupported"
  | "too_large"
  | "unavailable"
  | "unauthorized"
  | "storage"
  | "incompatible"
  | "stale"
  | "closed"
  | "internal";

/**
 * A failed call. Its message names the cause and what to do. If the back end's driver reported an
 * error, `cause` is an `Error` with that text.
 */
export abstract class AcklineError extends Error {
  abstract readonly code: ErrorCode;
  /** Whether the same call may succeed later. */
  readonly retryable: boolean = false;
  /** Whether a write was sent and its outcome is unknown. */
  readonly maybeApplied: boolean = false;

  override get name(): string {
    return this.constructor.name;
  }
}

/** The call can never succeed with these arguments. */
export class InvalidArgumentError extends AcklineError {
  readonly code = "invalid_argument";
}

/** The topic or subscription does not exist. */
export class NotFoundError extends AcklineError {
  readonly code = "not_found";
}

/** This back end cannot do that. */
export class UnsupportedError extends AcklineError {
  readonly code = "unsupported";
}

/** A payload, key, header set or batch is over its limit. */
export class TooLargeError extends AcklineError {
  readonly code = "too_large";
}

/** The back end did not answer in time. A write may or may not have happened. */
export class UnavailableError extends AcklineError {
  readonly code = "unavailable";
  override readonly retryable = true;
}

/** The back end refused the credentials or lacks a permission. */
export class UnauthorizedError extends AcklineError {
  readonly code = "unauthorized";
}

/** The back end is full, read-only or damaged. */
export class StorageError extends AcklineError {
  readonly code = "storage";
}

/** The data was stored by a newer release, or by another program. */
export class IncompatibleError extends AcklineError {
  readonly code = "incompatible";
}

/** An ack with `tx` came too late, so the transaction must roll back. Let it leave the handler. */
export class StaleError extends AcklineError {
  readonly code = "stale";
}

/** The client was closed. */
export class ClosedError extends AcklineError {
  readonly code = "closed";
}

/** A fault in Ackline itself. */
export class InternalError extends AcklineError {
  readonly code = "internal";
}

/** Throw it from a handler or a stage to make a dead letter now. Its message is the reason. */
export class Reject extends Error {
  override get name(): string {
    return "Reject";
  }
}

const CLASSES: Record<ErrorCode, new (message: string, options?: ErrorOptions) => AcklineError> = {
  invalid_argument: InvalidArgumentError,
  not_found: NotFoundError,
  unsupported: UnsupportedError,
  too_large: TooLargeError,
  unavailable: UnavailableError,
  unauthorized: UnauthorizedError,
  storage: StorageError,
  incompatible: IncompatibleError,
  stale: StaleError,
  closed: ClosedError,
  internal: InternalError,
};

/** @internal An error as the native library describes it. */
export type Failure = [
  code: ErrorCode,
  message: string,
  maybeApplied?: boolean,
  cause?: string | null,
];

/** @internal */
export function errorFor(...[code, message, maybeApplied = false, cause]: Failure): AcklineError {
  const options = typeof cause === "string" ? { cause: driverError(cause) } : undefined;
  return Object.assign(new CLASSES[code](message, options), { maybeApplied });
}

/** The driver is not JavaScript, so a stack would show only the code that delivers events. */
function driverError(message: string): Error {
  return Object.assign(new Error(message), { stack: `Error: ${message}` });
}

/** @internal Makes a call on the native library, and gives the error that it throws its class. */
export function natively<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    if (thrown instanceof AcklineError) throw thrown;
    const { code, message } = Object(thrown) as { code: ErrorCode; message: string };
    throw Object.hasOwn(CLASSES, code) ? errorFor(code, message) : thrown;
  }
}

/** @internal One line about whatever a user's function threw. */
export function describe(thrown: unknown): string {
  try {
    if (thrown instanceof Reject) return String(thrown.message).toWellFormed();
    const isText = typeof thrown === "string" || thrown instanceof Error;
    return (isText ? String(thrown) : inspect(thrown, { breakLength: Infinity })).toWellFormed();
  } catch {
    return "an error that cannot be shown";
  }
}
