package io.ackline;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ackline.Scheduler.Detail;
import io.ackline.Scheduler.Outcome;
import io.ackline.Scheduler.Step;
import io.ackline.Scheduler.Turn;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.BiConsumer;

/** One thread's loop: take a step from the core, call the user's function, report how it went. */
final class Worker implements Runnable {
  /** An idle worker asks again this often, which is when it learns which records to forget. */
  private static final Duration IDLE_WAIT = Duration.ofSeconds(1);

  /** The consumer whose handlers this thread runs. */
  private static final ThreadLocal<Scheduler> SERVED = new ThreadLocal<>();

  private final Scheduler scheduler;
  private final int number;
  private final Task<?> task;
  private final BiConsumer<Throwable, Object> onError;

  // The outcome that the next turn reports.
  private Outcome outcome = Outcome.NONE;
  private int record;
  private Request detail;

  Worker(Scheduler scheduler, int number, Task<?> task, BiConsumer<Throwable, Object> onError) {
    this.scheduler = scheduler;
    this.number = number;
    this.task = task;
    this.onError = onError;
  }

  /** The client's consumer whose handler is calling, if any. */
  static Optional<Scheduler> calling(Client client) {
    return Optional.ofNullable(SERVED.get()).filter(served -> served.client() == client);
  }

  /** Whether this thread is one of that consumer's workers. */
  static boolean isServing(Scheduler scheduler) {
    return SERVED.get() == scheduler;
  }

  @Override
  public void run() {
    SERVED.set(scheduler);
    try {
      boolean running = true;
      while (running) {
        running = runOne();
      }
    } catch (Throwable fault) {
      // Without this worker the consumer would renew its message and never end.
      scheduler.abort(describe(fault));
      Log.write(Level.ERROR, "a worker failed, so its consumer stops", fault);
    }
  }

  /** A map's result. */
  void returned(Object value) {
    record = scheduler.records.store(value);
    outcome = Outcome.VALUE;
  }

  /** A filter's yes. */
  void keep() {
    outcome = Outcome.KEEP;
  }

  /** Passes on one of a flat map's results, and says whether more are wanted. */
  boolean emit(Object value) {
    record = scheduler.records.store(value);
    outcome = Outcome.YIELD;
    boolean wanted = turn().step() == Step.CONTINUE;
    outcome = Outcome.DONE;
    return wanted;
  }

  void publish(List<Outgoing> items) {
    Request request = new Request().kind(Detail.PUBLISH);
    Outgoing.writeAll(items, request);
    detail = request;
  }

  /** A method of its own, so that nothing of one input stays reachable during the next wait. */
  private boolean runOne() {
    Turn turn = turn();
    if (turn.step() == Step.END || turn.step() == Step.REST) {
      return false;
    }
    outcome = Outcome.DONE;
    try {
      task.runUnchecked(turn.input(), this);
    } catch (RetryLater later) {
      detail = later.writeTo(new Request().kind(Detail.LATER));
    } catch (Throwable error) {
      failed(error, turn.input());
    }
    // One handler's interrupt must not fail the next.
    Thread.interrupted();
    return true;
  }

  private Turn turn() {
    while (true) {
      Turn turn =
          detail == null
              ? scheduler.next(number, outcome, record, IDLE_WAIT)
              : scheduler.next(number, detail);
      outcome = Outcome.NONE;
      detail = null;
      if (turn.step() != Step.IDLE) {
        return turn;
      }
    }
  }

  /** The fault may be the user's, whose {@code toString} can fail too. */
  private static String describe(Throwable fault) {
    try {
      return String.valueOf(fault.toString());
    } catch (Throwable again) {
      return fault.getClass().getName();
    }
  }

  private void failed(Throwable error, Object input) {
    if (FailureText.chain(error).stream().anyMatch(StaleException.class::isInstance)) {
      detail = new Request().kind(Detail.STALE);
      return;
    }
    boolean rejected = error instanceof Reject;
    String reason = rejected ? String.valueOf(error.getMessage()) : error.toString();
    // Not the strict encoding: a lone surrogate in an error's text must not lose the outcome.
    detail = new Request().kind(rejected ? Detail.REJECTED : Detail.FAILED);
    detail.blob(reason.getBytes(UTF_8)).blob(FailureText.trace(error).getBytes(UTF_8));
    if (!rejected) {
      Log.write(
          Level.ERROR,
          "a handler of " + scheduler.address() + " failed" + FailureText.subject(input),
          error);
    }
    try {
      if (onError != null) {
        onError.accept(error, input);
      }
    } catch (Throwable again) {
      Log.write(Level.ERROR, "onError failed", again);
    }
  }
}
