package io.ackline;

import java.lang.System.Logger.Level;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * Sends SIGINT and SIGTERM to listeners while there are any, and to their former handlers after.
 *
 * <p>A shutdown hook would not see a second signal, so this uses {@code sun.misc.Signal}, which the
 * JDK keeps for want of a replacement. It does so by reflection because a runtime may lack that
 * class. The signals then shut the JVM down, and a hook is the fallback.
 */
final class Signals {
  private static final List<String> NAMES = List.of("INT", "TERM");
  private static final List<Signals> LISTENERS = new CopyOnWriteArrayList<>();
  private static final Map<String, Object> FORMER_HANDLERS = new HashMap<>();

  private final Runnable onSignal;
  private final Thread hook;

  private Signals(Runnable onSignal, Runnable onShutdown) {
    this.onSignal = onSignal;
    hook = new Thread(onShutdown, "ackline-shutdown");
  }

  /** {@code onShutdown} runs only in the fallback, where the JVM waits for it. */
  static synchronized Signals listen(Runnable onSignal, Runnable onShutdown) {
    Signals listener = new Signals(onSignal, onShutdown);
    LISTENERS.add(listener);
    if (LISTENERS.size() == 1) {
      takeOver();
    }
    if (FORMER_HANDLERS.size() < NAMES.size()) {
      unlessShuttingDown(() -> Runtime.getRuntime().addShutdownHook(listener.hook));
    }
    return listener;
  }

  void stopListening() {
    unlessShuttingDown(() -> Runtime.getRuntime().removeShutdownHook(hook));
    synchronized (Signals.class) {
      LISTENERS.remove(this);
      if (LISTENERS.isEmpty()) {
        FORMER_HANDLERS.forEach(Signals::restore);
        FORMER_HANDLERS.clear();
      }
    }
  }

  private static void takeOver() {
    try {
      for (String name : NAMES) {
        FORMER_HANDLERS.put(name, handle(name, newHandler()));
      }
    } catch (ClassNotFoundException absent) {
      String text =
          "run() will drain in a shutdown hook, which a second signal cannot cut short;"
              + " to change that, start the JVM with --add-modules jdk.unsupported";
      Log.write(Level.INFO, text, null);
    } catch (ReflectiveOperationException refused) {
      Log.write(Level.WARNING, "this JVM keeps its signals, so they may not drain run()", refused);
    }
  }

  private static void unlessShuttingDown(Runnable changeOfHooks) {
    try {
      changeOfHooks.run();
    } catch (IllegalStateException shuttingDown) {
      // The hooks have started, so there is nothing left to change.
    }
  }

  private static void restore(String name, Object handler) {
    try {
      handle(name, handler);
    } catch (ReflectiveOperationException refused) {
      Log.write(Level.WARNING, "cannot restore the handler of SIG" + name, refused);
    }
  }

  /** Returns the handler that it replaces. */
  private static Object handle(String name, Object handler) throws ReflectiveOperationException {
    Class<?> signal = Class.forName("sun.misc.Signal");
    Method handle = signal.getMethod("handle", signal, handlerType());
    return handle.invoke(null, signal.getConstructor(String.class).newInstance(name), handler);
  }

  private static Object newHandler() throws ClassNotFoundException {
    InvocationHandler calls =
        (proxy, method, arguments) -> {
          if (method.getDeclaringClass() == Object.class) {
            return method.invoke(Signals.class, arguments);
          }
          LISTENERS.forEach(listener -> listener.onSignal.run());
          return null;
        };
    return Proxy.newProxyInstance(
        Signals.class.getClassLoader(), new Class<?>[] {handlerType()}, calls);
  }

  private static Class<?> handlerType() throws ClassNotFoundException {
    return Class.forName("sun.misc.SignalHandler");
  }
}
