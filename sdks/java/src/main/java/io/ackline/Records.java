package io.ackline;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** The records inside one pipeline. The core routes their handles and says when to forget them. */
final class Records {
  private static final Object NULL = new Object();

  private final AtomicInteger lastHandle = new AtomicInteger();
  private final Map<Integer, Object> byHandle = new ConcurrentHashMap<>();

  int store(Object record) {
    int handle;
    do {
      // The counter wraps, perhaps while an old record still waits in a batch.
      handle = lastHandle.incrementAndGet();
    } while (byHandle.putIfAbsent(handle, record == null ? NULL : record) != null);
    return handle;
  }

  Object get(int handle) {
    Object record = byHandle.get(handle);
    return record == NULL ? null : record;
  }

  void forget(int handle) {
    byHandle.remove(handle);
  }
}
