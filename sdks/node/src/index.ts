/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />

export { Client, connect } from "./client.js";
export {
  AcklineError,
  ClosedError,
  type ErrorCode,
  IncompatibleError,
  InternalError,
  InvalidArgumentError,
  NotFoundError,
  StorageError,
  TooLargeError,
  UnauthorizedError,
  UnavailableError,
  UnsupportedError,
} from "./errors.js";
export type { Logger } from "./logging.js";
export { DeadLetter, Message } from "./message.js";
export type * from "./options.js";
export { Outgoing, type Payload } from "./outgoing.js";
export type * from "./reports.js";
