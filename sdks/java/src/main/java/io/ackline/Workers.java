package io.ackline;

import java.lang.System.Logger.Level;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;

/** Starts a thread for one of a consumer's workers whenever the core asks for it. */
final class Workers {
  /** By ticket. An entry also keeps a consumer running after its user has let go of it. */
  private static final Map<Long, Workers> RUNNING = new ConcurrentHashMap<>();

  private final Scheduler scheduler;
  private final List<Task<?>> tasks;
  private final BiConsumer<Throwable, Object> onError;

  // The dispatcher starts the threads, but handlers need these from whoever started the consumer.
  private final ClassLoader classLoader = Thread.currentThread().getContextClassLoader();
  private final int priority = Thread.currentThread().getPriority();

  private Workers(Scheduler scheduler, List<Task<?>> tasks, BiConsumer<Throwable, Object> onError) {
    this.scheduler = scheduler;
    this.tasks = tasks;
    this.onError = onError;
  }

  /** Starts a consumer, which has no thread until it has work. */
  static Scheduler start(
      Client client, Fields settings, List<Task<?>> tasks, BiConsumer<Throwable, Object> onError) {
    long ticket = Events.newTicket();
    Scheduler scheduler = Scheduler.onDemand(client, settings, ticket);
    RUNNING.put(ticket, new Workers(scheduler, tasks, onError));
    scheduler.begin();
    return scheduler;
  }

  static void ready(long ticket, int worker) {
    Workers workers = RUNNING.get(ticket);
    if (workers != null) {
      workers.startThread(worker);
    }
  }

  static void ended(long ticket) {
    RUNNING.remove(ticket);
  }

  private void startThread(int number) {
    try {
      Task<?> task = tasks.get(scheduler.workers.get(number));
      Worker worker = new Worker(scheduler, number, task, onError);
      Thread thread = Events.daemon("ackline-worker-" + number, worker);
      thread.setContextClassLoader(classLoader);
      thread.setPriority(priority);
      thread.start();
    } catch (RuntimeException | OutOfMemoryError noThread) {
      scheduler.abort("cannot start a worker's thread: " + noThread);
      Log.forward(Level.ERROR, "cannot start a worker's thread, so its consumer stops", noThread);
    }
  }
}
