- name: a consumer handles everything and ends on empty
  every_flavour: true
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, !numbers [1, 30]]
    - client.consume: [t, s, !function {name: handler}]
      with: {exit_on_empty: true}
      as: consumer
    - consumer.run: []
    - runner.look: $handler
      gives: {seen: !numbers [1, 30], peak: 1}
    - consumer.stop: []
      gives: {acked: 30, released: 0, unconfirmed: 0}
    - client.stats: [t, s]
      gives: {lag: 0}

- name: on_success acks only after the handler returns
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler, gated: true}]
      as: consumer
    - {runner.look: $handler.seen, gives: [a], eventually: true}
    - consumer.join: []
      with: {timeout: 0.1s}
      gives: false
    - client.stats: [t, s]
      gives: {leased: 1, committed_offset: 0}
    - handler.messages.0.lease_lost: []
      gives: false
    - runner.open: handler
    - client.stats: [t, s]
      gives: {lag: 0, committed_offset: 1}
      eventually: true

- name: a consumer counts its own work
  every_flavour: true
  steps:
    - client.subscribe: [t, s]
      with: {max_attempts: 2}
    - client.publish_batch: [t, [good, failing, rejected]]
    - client.consume:
        [t, s, !function {name: handler, gated: true, fails_on: [failing], rejects_on: [rejected]}]
      with: {concurrency: 3, backoff: 0s, exit_on_empty: true}
      as: consumer
    - consumer.stats: []
      gives: {received: 3, in_flight: 3, running: 3, acked: 0, failed: 0}
      eventually: true
    - runner.open: handler
    - consumer.run: []
    - consumer.stats: []
      gives: {received: 4, acked: 1, failed: 3, released: 0, unconfirmed: 0, lost: 0, errors: 0,
              in_flight: 0, running: 0}

- name: a consumer counts what the application settles
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c]]
    - client.consume: [t, s, !function {name: handler}]
      with: {ack_mode: manual}
      as: consumer
    - {runner.look: $handler.passed, gives: !count 3, eventually: true}
    - {handler.messages.0.ack: [], gives: true}
    - {handler.messages.1.reject: [], gives: true}
    - {handler.messages.2.release: [], gives: true}
    - consumer.stats: []
      gives: {received: 4, acked: 1, failed: 1, released: 1, in_flight: 1}
      eventually: true

- name: a consumer counts a lost lease
  needs: [seek]
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler, gated: true}]
      with: {visibility: 1s, concurrency: 2}
      as: consumer
    - {runner.look: $handler.seen, gives: [a], eventually: true}
    - client.seek: [t, s, latest]
    - {consumer.stats: [], gives: {lost: 1, errors: 0}, eventually: true}
    - runner.open: handler

- name: a failure is retried after the backoff and a Reject is not
  steps:
    - client.subscribe: [t, s]
      with: {max_attempts: 3}
    - client.publish_batch: [t, [good, failing, rejected]]
    - runner.now: []
      as: began
    - client.consume: [t, s, !function {name: handler, fails_on: [failing], rejects_on: [rejected]}]
      with: {backoff: 0.1s, max_backoff: 0.2s, exit_on_empty: true, on_error: !listener errors}
      as: consumer
    - consumer.join: []
      gives: true
      not_before: [$began, 0.1s]
    - runner.look: $handler.seen
      gives: !unordered [good, failing, failing, failing, rejected]
    - runner.look: $errors
      gives: !contains failing failed
    - client.dead_letters: [t, s]
      gives:
        - {text: failing, attempt: 3, reason: !contains failing failed}
        - {text: rejected, attempt: 1, reason: rejected is rejected}

- name: manual acks nothing by itself and a second ack is harmless
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b]]
    - client.consume: [t, s, !function {name: handler}]
      with: {ack_mode: manual, exit_on_empty: true}
      as: consumer
    - {runner.look: $handler.passed, gives: [a, b], eventually: true}
    - consumer.join: []
      with: {timeout: 0.1s}
      gives: false
    - client.stats: [t, s]
      gives: {leased: 2, committed_offset: 0}
    - {handler.messages.1.ack: [], gives: true}
    - {handler.messages.1.ack: [], gives: false}
    - {client.ack_message: [$handler.messages.0], gives: true}
    - {consumer.join: [], gives: true}

- name: eager acks before the handler starts and never retries
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler, gated: true, fails_on: all}]
      with: {ack_mode: eager, exit_on_empty: true, on_error: !listener errors}
      as: consumer
    - {runner.look: $handler.seen, gives: [a], eventually: true}
    - client.stats: [t, s]
      gives: {lag: 0}
    - {Ack.of: [$handler.messages.0], raises: invalid_argument}
    - runner.open: handler
    - {consumer.join: [], gives: true}
    - {runner.look: $errors, gives: [a failed], eventually: true}
    - client.stats: [t, s]
      gives: {lag: 0, dead: 0}

- name: a handler that settles its message is not overruled
  steps:
    - client.subscribe: [t, s]
      with: {max_attempts: 2}
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler, does: nack}]
      with: {exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - runner.look: $handler.attempts
      gives: [1, 2]
    - client.stats: [t, s]
      gives: {dead: 1}

- name: the lease is renewed while the language is blocked, also during stop
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler, gated: true, block: 3}]
      with: {visibility: 1s}
      as: consumer
    - {runner.look: $handler.seen, gives: [a], eventually: true}
    # A rival that would take the message the moment that its lease ran out.
    - client.lease_topic: [t, s]
      with: {wait: 3s}
      background: rival
    - {consumer.stop: [], background: stopping}
    - runner.sleep: 0.05s
    - runner.open: handler
    - {runner.look: $rival, gives: []}
    - runner.look: $stopping
      gives: {acked: 1, released: 0, unconfirmed: 0}

- name: a hung handler loses its lease at max_processing
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler, gated: true}]
      with: {visibility: 0.3s, max_processing: 0.5s, concurrency: 2, backoff: 0.01s}
    - {runner.look: $handler.attempts, gives: !contains 2, eventually: true}
    - {handler.messages.0.lease_lost: [], gives: true, eventually: true}

- name: renewal does not undo a delayed nack
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler}]
      with: {ack_mode: manual, visibility: 1s}
    - {runner.look: $handler.passed, gives: [a], eventually: true}
    - runner.sleep: 0.3s
    - handler.messages.0.nack: []
      with: {delay: 600s}
      gives: true
    - runner.sleep: 0.7s
    - {client.lease_topic: [t, s], lacks: pending, with: {wait: 1s}, gives: []}
    - {runner.look: $handler.seen, gives: [a]}
    - client.pending: [t, s]
      needs: pending
      gives:
        - state: delayed
          due_at: !between [!sum [$handler.messages.0.published_at, 600000], 9000000000000]

- name: stopping finishes what runs and releases the rest
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, !numbers [1, 23]]
    - client.consume: [t, s, !function {name: handler, gated: true}]
      with: {concurrency: 3}
      as: consumer
    - {runner.look: $handler.seen, gives: !count 3, eventually: true}
    - consumer.stop: []
      with: {timeout: 50s}
      background: stopping
    - client.stats: [t, s]
      gives: {ready: 20, leased: 3}
      eventually: true
    - consumer.join: []
      with: {timeout: 0.5s}
      gives: false
    - runner.open: handler
    - runner.look: $stopping
      gives: {acked: 3, unconfirmed: 0}
    - client.lease_topic: [t, s]
      as: released
      gives: !count 20
    - {runner.look: $released, needs: free_release, gives: !repeat [[{attempt: 1}], 20]}
    - client.close: []
    - {handler.messages.0.ack: [], raises: closed}

- name: a message that fails every batch is the only dead letter
  needs: [attempt_alone]
  steps:
    - client.subscribe: [t, s]
      with: {max_attempts: 2}
    - client.publish_batch: [t, !numbers [1, 50]]
    - client.consume: [t, s, !function {name: handler, fails_on: ["17"]}]
      with: {batch_size: 10, batch_wait: 0.05s, backoff: 0.01s, exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - runner.look: $handler.passed
      gives: !unordered [!numbers [1, 16], !numbers [18, 50]]
    - client.dead_letters: [t, s]
      gives: [{text: "17"}]

- name: one key is handled in order whatever the concurrency
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [k, !numbers [1, 10]]]
    - client.consume: [t, s, !function {name: handler, fails_on: ["4"], failures: 1}]
      with: {concurrency: 4, max_in_flight: 8, backoff: 0.01s, exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - runner.look: $handler
      gives: {passed: !numbers [1, 10], peak: 1}

- name: a consumer checks its arguments at once
  steps:
    - client.subscribe: [t, s]
    - {client.consume: [t, misspelt, !function {}], raises: not_found}
    - {client.consume: [t, s, !function {}], with: {concurrency: 0}, raises: invalid_argument}
    - {client.consume: [t, s, !function {}], with: {batch_size: 0}, raises: invalid_argument}
    - {client.consume: [t, s, !function {}], with: {backoff: -1s}, raises: invalid_argument}

- name: the iterator renews, never acks, and releases what it has not yielded
  needs: [free_release]
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c]]
    - client.messages: [t, s]
      with: {visibility: 1s, max_in_flight: 10, max_processing: 600s}
      as: messages
    - {messages.next: [], as: first, gives: {text: a}}
    - runner.sleep: 1.3s
    - client.pending: [t, s]
      needs: pending
      with: {limit: 1}
      gives: [{offset: 0, state: leased, attempt: 1}]
    - {first.ack: [], gives: true}
    - messages.close: []
    - client.lease_topic: [t, s]
      gives: [{text: b, attempt: 1}, {text: c, attempt: 1}]

- name: an Ack that fails on the iterator's message backs off as told
  needs: [pending]
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.messages: [t, s]
      with: {backoff: 3600s, max_backoff: 7200s}
      as: messages
    - {messages.next: [], as: only}
    - {Ack.of: [$only], as: branch}
    - {branch.fail: [], gives: true}
    - {client.pending: [t, s], gives: [{state: delayed}], eventually: true}
    - runner.sleep: 1.4s
    - {client.pending: [t, s], gives: [{state: delayed, attempt: 1}]}
    - messages.close: []

- name: the iterator ends on empty
  every_flavour: true
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.messages: [t, s]
      with: {exit_on_empty: true}
      as: messages
    - {messages.next: [], as: only, gives: {text: a}}
    - {only.ack: [], gives: true}
    - {messages.next: [], gives: null}
    - messages.close: []

- name: the tracker commits only below the lowest open offset
  stores: [sqlite]
  steps:
    - {OffsetTracker: [], as: tracker}
    - tracker.track: [5]
    - tracker.track: [6]
    - tracker.track: [7]
    - {tracker.track: [5], with: {partition: 1}}
    - {tracker.ack: [7], gives: null}
    - {tracker.ack: [5], gives: 6}
    - {tracker.ack: [5], gives: null}
    - {tracker.ack: [6], gives: 8}
    - {tracker.ack: [99], gives: null}
    - {tracker.ack: [5], with: {partition: 1}, gives: 6}
    - {tracker.track: [6], with: {partition: 1}}
    - tracker.revoke: [1]
    - {tracker.ack: [6], with: {partition: 1}, gives: null}
    - {tracker.track: [-1], raises: invalid_argument}

- name: gaps never stall the tracker and a seek back forgets only what follows
  stores: [sqlite]
  steps:
    - {OffsetTracker: [], as: tracker}
    - tracker.track: [0]
    - tracker.track: [1]
    - tracker.track: [5]
    - tracker.track: [9]
    - {tracker.ack: [9], gives: null}
    - {tracker.ack: [0], gives: 1}
    - {tracker.ack: [5], gives: null}
    - {tracker.ack: [1], gives: 10}
    - {OffsetTracker: [], as: tracker}
    - tracker.track: [5]
    - tracker.track: [6]
    - tracker.track: [7]
    - tracker.track: [7]
    - {tracker.ack: [7], gives: null}
    - tracker.track: [5000000000]
    - {tracker.ack: [5000000000], gives: null}
    - {tracker.ack: [6], gives: null}
    - {tracker.ack: [5], gives: 5000000001}
