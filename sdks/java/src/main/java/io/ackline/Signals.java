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
 * JDK keeps for want of a replacement. It does so by reflection because javac's warning about that
 * class cannot be suppressed.
 */
final class Signals {
  private static final List<Runnable> LISTENERS = new CopyOnWriteArrayList<>();
  private static final Map<String, Object> FORMER_HANDLERS = new HashMap<>();

  private Signals() {}

  static synchronized void add(Runnable listener) {
    LISTENERS.add(listener);
    if (LISTENERS.size() == 1) {
      for (String name : List.of("INT", "TERM")) {
        try {
          FORMER_HANDLERS.put(name, handle(name, newHandler()));
        } catch (ReflectiveOperationException refused) {
          Log.write(
              Level.WARNING,
              "this JVM keeps SIG" + name + ", so it will not drain consumers",
              refused);
        }
      }
    }
  }

  static synchronized void remove(Runnable listener) {
    LISTENERS.remove(listener);
    if (LISTENERS.isEmpty()) {
      FORMER_HANDLERS.forEach(Signals::restore);
      FORMER_HANDLERS.clear();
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
          LISTENERS.forEach(Runnable::run);
          return null;
        };
    return Proxy.newProxyInstance(
        Signals.class.getClassLoader(), new Class<?>[] {handlerType()}, calls);
  }

  private static Class<?> handlerType() throws ClassNotFoundException {
    return Class.forName("sun.misc.SignalHandler");
  }
}
