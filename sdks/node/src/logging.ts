import { inspect } from "node:util";
import { describe } from "./errors.js";

/** Where Ackline's warnings go. `console`, pino and winston all fit. */
export interface Logger {
  /** Optional, for news such as a connection that has come back. */
  info?(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** One entry for each client. The core's warnings belong to the process, not to one client. */
const entries = new Set<{ logger: Logger | undefined }>();

/** @internal Returns the function that removes it again. */
export function addLogger(logger: Logger | undefined): () => void {
  const entry = { logger };
  entries.add(entry);
  return () => entries.delete(entry);
}

/** @internal Tells the logger of every open client, else the console. */
export function logToAll(level: keyof Logger, message: string): void {
  if (entries.size === 0) logTo(undefined, level, message);
  for (const logger of new Set([...entries].map((entry) => entry.logger))) {
    logTo(logger, level, message);
  }
}

/** @internal Never throws: the console stands in for a logger that is missing or broken. */
export function logTo(logger: Logger | undefined, level: keyof Logger, message: string): void {
  try {
    if (logger !== undefined) {
      logger[level]?.(message);
      return;
    }
  } catch (error) {
    console.error("ackline: the logger failed:", error);
  }
  if (level !== "info") console[level]("ackline: %s", message);
}

/** @internal Calls a user's listener, which may be async, and logs its failure. */
export function notify(logger: Logger | undefined, name: string, listener: () => unknown): void {
  new Promise((resolve) => resolve(listener())).catch((error) => {
    const message = `${name} failed: ${show(error)}`;
    if (logger === undefined) logToAll("error", message);
    else logTo(logger, "error", message);
  });
}

/** @internal Whatever a user's function threw, with its stack and causes. */
export function show(thrown: unknown): string {
  try {
    return inspect(thrown);
  } catch {
    return describe(thrown);
  }
}
