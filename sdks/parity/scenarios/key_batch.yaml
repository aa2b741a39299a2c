- name: with key_batch a key is still handled in order, one at a time
  every_flavour: true
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [k, !numbers [1, 30]]]
    - client.consume: [t, s, !function {name: handler}]
      with: {key_batch: 8, concurrency: 4, exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - runner.look: $handler
      gives: {seen: !numbers [1, 30], attempts: !repeat [[1], 30], peak: 1}
    - {consumer.stats: [], gives: {acked: 30, failed: 0, unconfirmed: 0}}

- name: a batch handler gets a key_batch in one list
  stores: [sqlite, postgres, redis, kafka]
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [k, !numbers [1, 10]]]
    - client.consume: [t, s, !function {name: handler}]
      with: {key_batch: 5, batch_size: 5, batch_wait: 600s, exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - {runner.look: $handler.seen, gives: [!numbers [1, 5], !numbers [6, 10]]}

- name: without key_batch a batch handler gets one message of a key at a time
  stores: [sqlite, postgres, redis, kafka]
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [k, [a, b, c]]]
    - client.consume: [t, s, !function {name: handler}]
      with: {batch_size: 5, batch_wait: 0.05s, exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - {runner.look: $handler.seen, gives: [[a], [b], [c]]}

- name: a failure sends the rest of a key_batch back with no attempt spent
  needs: [free_release]
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [k, [a, b, c, d, e]]]
    - client.consume: [t, s, !function {name: handler, fails_on: [b], failures: 1}]
      with: {key_batch: 5, backoff: 0.01s, exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - runner.look: $handler
      gives: {seen: [a, b, b, c, d, e], attempts: [1, 1, 2, 1, 1, 1]}

- name: a rejected message of a key_batch is the only dead letter
  needs: [free_release]
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true, max_attempts: 1}
    - client.publish_batch: [t, !keyed [k, [a, b, c, d]]]
    - client.consume: [t, s, !function {name: handler, rejects_on: [b]}]
      with: {key_batch: 4, exit_on_empty: true}
      as: consumer
    - {consumer.join: [], gives: true}
    - {runner.look: $handler, gives: {seen: [a, b, c, d], attempts: [1, 1, 1, 1]}}
    - {client.dead_letters: [t, s], gives: [{text: b}]}

- name: the iterator takes key_batch
  needs: [free_release]
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [k, [a, b, c]]]
    - {client.messages: [t, s], with: {key_batch: 3, exit_on_empty: true}, as: messages}
    - {messages.next: [], as: first, gives: {text: a}}
    - {first.ack: [], gives: true}
    - {messages.next: [], as: second, gives: {text: b, attempt: 1}}
    - {second.nack: [], gives: true}
    - {messages.next: [], as: again, gives: {text: b, attempt: 2}}
    - {again.ack: [], gives: true}
    - {messages.next: [], as: third, gives: {text: c, attempt: 1}}
    - {third.ack: [], gives: true}
    - {messages.next: [], gives: null}

- name: a pipeline keeps a key's order with key_batch
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [k, !numbers [1, 12]]]
    - {client.pipeline: [t, s], with: {key_batch: 4, exit_on_empty: true}, as: p}
    - {p.map: [!function {does: prefix, value: x}], with: {concurrency: 4}, as: p}
    - {p.sink: [!function {name: write}], with: {concurrency: 4}, as: consumer}
    - {consumer.join: [], gives: true}
    - {runner.look: $write.seen, gives: !numbers [1, 12, x]}

- name: a bad key_batch is refused at once
  steps:
    - client.subscribe: [t, s]
    - client.consume: &consume [t, s, !function {}]
      with: {key_batch: 0}
      raises: invalid_argument
      saying: key_batch must be from 1 to 10000
    - {client.consume: *consume, with: {key_batch: 10001}, raises: invalid_argument, saying: key_batch}
    - {client.consume: *consume, with: {key_batch: -1}, raises: invalid_argument, saying: key_batch}

- name: a key_batch that is not a whole number is refused
  stores: [sqlite]
  languages: [python, node]
  steps:
    - client.subscribe: [t, s]
    - client.consume: [t, s, !function {}]
      with: {key_batch: 1.5}
      raises: invalid_argument
      saying: key_batch must be a whole number
