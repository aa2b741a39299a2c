// Tells whether a handler is waiting for the code that runs now, which then must not wait for it.
//
// V8 knows which async functions await the current one, and lists them when asked, so nothing is
// paid until then. AsyncLocalStorage would slow every promise in the process before Node 24. It
// would also take a timer or a socket that a handler once made for the handler itself, and so let
// `stop` return before the drain. The answer here can only err towards waiting.

/** Makes `isCalledFrom` find `work`, under each prefix of `name`. */
export function mark(work: (...args: never[]) => Promise<void>, name: string): void {
  Object.defineProperty(work, "name", { value: name });
}

/** Whether a function marked with a name that starts with `prefix` is calling or awaiting this. */
export function isCalledFrom(prefix: string): boolean {
  return callSites().some((site) => site.getFunctionName()?.startsWith(prefix));
}

/**
 * Asks in a context of its own. Applications and their tools replace, limit and freeze the stack
 * settings of the main one.
 */
function callSites(): NodeJS.CallSite[] {
  ask ??= (require("node:vm") as typeof import("node:vm")).runInNewContext(`
    Error.stackTraceLimit = Infinity;
    Error.prepareStackTrace = (_, sites) => sites;
    () => new Error().stack`) as () => NodeJS.CallSite[];
  return ask();
}

let ask: (() => NodeJS.CallSite[]) | undefined;
