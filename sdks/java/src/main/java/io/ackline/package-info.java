/**
 * At-least-once messaging as a library. Start at {@link io.ackline.Ackline#connect(String)}.
 *
 * <p>Every class here is safe to share between threads, except builders and iterators. No method
 * takes or returns {@code null} unless it says so. Failures are unchecked {@link
 * io.ackline.AcklineException}s.
 */
package io.ackline;
