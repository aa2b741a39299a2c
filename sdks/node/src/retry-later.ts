import * as check from "./check.js";
import { natively } from "./errors.js";
import { native } from "./native.js";
import type { RetryLaterOptions, RetryScope } from "./options.js";

/**
 * Throw it from a handler or a stage to try the message again after `delayMs`. It is no failure:
 * it spends no attempt, is not logged, and does not reach `onError`.
 */
export class RetryLater extends Error {
  readonly delayMs: number;
  readonly scope: RetryScope;

  /** A bad argument is refused here, where the stack trace leads to the mistake. */
  constructor(delayMs: number, options?: RetryLaterOptions) {
    const seconds = check.seconds("delayMs", delayMs);
    natively(() => native.checkDuration("delayMs", seconds));
    const scope = check.known(options, ["scope"]).scope ?? "message";
    natively(() => native.checkPostponement(seconds, check.text("scope", scope)));
    super(`the ${scope} waits ${delayMs} ms`);
    this.delayMs = delayMs;
    this.scope = scope;
  }

  override get name(): string {
    return "RetryLater";
  }
}
