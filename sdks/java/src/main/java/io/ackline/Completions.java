package io.ackline;

import java.lang.System.Logger.Level;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Runs the tasks that complete futures, and with them the users' continuations.
 *
 * <p>Whenever a task waits, one more thread is on its way, but never two. So a continuation that
 * blocks holds up no other, and a burst of quick ones does not start a thread each.
 */
final class Completions {
  private static final Executor THREADS =
      Executors.newCachedThreadPool(task -> Events.daemon("ackline-async", task));
  private static final Queue<Runnable> TASKS = new ConcurrentLinkedQueue<>();
  private static final AtomicBoolean SUMMONED = new AtomicBoolean();

  private Completions() {}

  static void execute(Runnable task) {
    TASKS.add(task);
    summon();
  }

  private static void summon() {
    if (SUMMONED.compareAndSet(false, true)) {
      try {
        THREADS.execute(Completions::work);
      } catch (OutOfMemoryError noThread) {
        SUMMONED.set(false);
        Log.write(
            Level.WARNING, "cannot start a thread, so a result waits for a free one", noThread);
      }
    }
  }

  private static void work() {
    SUMMONED.set(false);
    for (Runnable task; (task = TASKS.poll()) != null; ) {
      if (!TASKS.isEmpty()) {
        summon();
      }
      task.run();
      // A continuation's interrupt is not meant for the next one.
      Thread.interrupted();
    }
  }
}
