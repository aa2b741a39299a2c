// A wrapper rather than a second build, so that `import` and `require` share one set of classes.
// The names are spelt out because `export *` would also export `__esModule`.

export type * from "./index.js";
export {
  Ack,
  AcklineError,
  Client,
  ClosedError,
  Consumer,
  connect,
  DeadLetter,
  IncompatibleError,
  InternalError,
  InvalidArgumentError,
  Message,
  MessageIterator,
  NotFoundError,
  OffsetTracker,
  Outgoing,
  Pipeline,
  Reject,
  StorageError,
  TooLargeError,
  UnauthorizedError,
  UnavailableError,
  UnsupportedError,
} from "./index.js";
