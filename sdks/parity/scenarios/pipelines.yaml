- name: the last of 100 rows fails and its source is nacked once
  steps:
    - {client.subscribe: [t, s], with: {max_attempts: 1}}
    - client.publish: [t, file]
    - {client.pipeline: [t, s], with: {exit_on_empty: true, on_error: !listener errors}, as: p}
    - {p.flat_map: [!function {does: rows, value: 100}], as: p}
    - {p.sink: [!function {name: write, fails_on: [file.99]}], as: consumer}
    - {consumer.join: [], gives: true}
    - {runner.look: $write.passed, gives: !numbers [0, 98, file.]}
    - {runner.look: $errors, gives: [file.99 failed], eventually: true}
    - client.dead_letters: [t, s]
      gives: [{text: file, attempt: 1, reason: !contains file.99 failed}]

- name: the last of an unknown number of rows fails and its source is retried
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, file]
    - client.pipeline: [t, s]
      with: {exit_on_empty: true, backoff: 0.01s, max_backoff: 0.02s}
      as: p
    - {p.flat_map: [!function {name: read, does: pages, value: 100}], with: {concurrency: 2}, as: p}
    - {p.sink: [!function {name: write, fails_on: [file.99], failures: 1}], as: consumer}
    - {consumer.join: [], gives: true}
    - {runner.look: $read.attempts, gives: [1, 2]}
    - {runner.look: $write.passed, gives: !count 199}
    - {client.stats: [t, s], gives: {lag: 0, dead: 0}}

- name: an iterator that breaks off fails its source
  steps:
    - {client.subscribe: [t, s], with: {max_attempts: 1}}
    - client.publish: [t, file]
    - {client.pipeline: [t, s], with: {exit_on_empty: true}, as: p}
    - {p.flat_map: [!function {does: broken_pages, value: 3}], as: p}
    - {p.sink: [!function {}], as: consumer}
    - {consumer.join: [], gives: true}
    - client.dead_letters: [t, s]
      gives: [{reason: !contains the next page is missing}]

- name: a fan-out, two branches and a batch of 7 give 200 outputs in 29 batches
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, file]
    - {client.pipeline: [t, s], with: {exit_on_empty: true}, as: p}
    - {p.flat_map: [!function {does: rows, value: 100}], as: p}
    - p.branch:
        - !stages [map: [!function {does: prefix, value: "price "}]]
        - !stages [{map: [!function {does: prefix, value: "stock "}], with: {concurrency: 2}}]
      as: p
    - {p.batch: [], with: {size: 7}, as: p}
    - {p.sink: [!function {name: write}], as: consumer}
    - {consumer.join: [], gives: true}
    - runner.look: $write
      gives:
        seen: !count 29
        passed: !unordered [!numbers [0, 99, price file.], !numbers [0, 99, stock file.]]
    - {client.stats: [t, s], gives: {lag: 0, dead: 0}}

- name: a batch that does not fill flushes after its wait
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c]]
    - {runner.now: [], as: began}
    - {client.pipeline: [t, s], as: p}
    - {p.batch: [], with: {size: 1000, wait: 1s}, as: p}
    - p.sink: [!function {name: write}]
    - runner.look: $write.seen
      gives: [[a, b, c]]
      eventually: true
      not_before: [$began, 0.99s]

- name: a batch held for three leases has no duplicates
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c]]
    - client.pipeline: [t, s]
      with: {visibility: 1s, max_processing: 600s}
      as: p
    - {p.map: [!function {name: read, does: prefix}], as: p}
    - {p.batch: [], as: p}
    - {p.sink: [!function {name: write}], as: consumer}
    - {runner.look: $read.passed, gives: [a, b, c], eventually: true}
    - {client.lease_topic: [t, s], with: {wait: 3s}, gives: []}
    - {consumer.stop: [], gives: {acked: 3, released: 0, unconfirmed: 0}}
    - {runner.look: $write.seen, gives: [[a, b, c]]}

- name: one key passes through a batch with no limits, in order
  steps:
    - {client.subscribe: [t, s], with: {ordered: true}}
    - client.publish_batch: [t, !keyed [k, !numbers [1, 40]]]
    - {client.pipeline: [t, s], as: p}
    - {p.map: [!function {name: first, does: prefix}], with: {concurrency: 4}, as: p}
    - {p.batch: [], as: p}
    - {p.sink: [!function {name: write}], as: consumer}
    # Stopping would release the last message unless its work had begun.
    - {runner.look: $first.passed, gives: !contains 40, eventually: true}
    - consumer.stop: []
    - {runner.look: $write.passed, gives: !numbers [1, 40]}

- name: a batch larger than max_in_flight does not hang
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, !numbers [1, 40]]
    - {client.pipeline: [t, s], with: {max_in_flight: 10, exit_on_empty: true}, as: p}
    - {p.batch: [], with: {size: 25}, as: p}
    - {p.sink: [!function {name: write}], as: consumer}
    - {consumer.join: [], gives: true}
    - {runner.look: $write.passed, gives: !numbers [1, 40]}

- name: one record of 2,000 fails and the others are written
  stores: [sqlite]
  steps:
    - {client.subscribe: [t, s], with: {max_attempts: 1}}
    - client.publish_batch: [t, !numbers [1, 2000]]
    - {client.pipeline: [t, s], with: {exit_on_empty: true}, as: p}
    - {p.sink: [!function {name: write, fails_on: ["1000"]}], with: {concurrency: 4}, as: consumer}
    - {consumer.join: [], gives: true}
    - runner.look: $write
      gives: {passed: !unordered [!numbers [1, 999], !numbers [1001, 2000]], peak: !between [1, 4]}
    - {client.dead_letters: [t, s], gives: [{text: "1000"}]}

- name: dropped records and a failing sink settle their sources
  needs: [fan_out]
  steps:
    - client.subscribe: [t, filtered]
    - client.subscribe: [t, emptied]
    - {client.subscribe: [t, failing], with: {max_attempts: 2}}
    - client.publish_batch: [t, [a, b]]
    - {client.pipeline: [t, filtered], with: {exit_on_empty: true}, as: p}
    - {p.filter: [!function {does: keep, value: []}], with: {concurrency: 2}, as: p}
    - {p.sink: [!function {name: after_filter}], as: filtered}
    - {client.pipeline: [t, emptied], with: {exit_on_empty: true}, as: p}
    - {p.flat_map: [!function {does: rows, value: 0}], as: p}
    - {p.sink: [!function {name: after_fan_out}], as: emptied}
    - {client.pipeline: [t, failing], with: {exit_on_empty: true, backoff: 0.01s}, as: p}
    - {p.sink: [!function {fails_on: all}], as: failing}
    - {filtered.join: [], gives: true}
    - {emptied.join: [], gives: true}
    - {failing.join: [], gives: true}
    - {runner.look: [[$after_filter.seen, $after_fan_out.seen]], gives: [[], []]}
    - {client.stats: [t, filtered], gives: {lag: 0, dead: 0}}
    - {client.stats: [t, emptied], gives: {lag: 0, dead: 0}}
    - {client.stats: [t, failing], gives: {lag: 0, dead: 2}}

- name: a last stage that only transforms settles its sources
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b]]
    - {client.pipeline: [t, s], with: {exit_on_empty: true}, as: p}
    - {p.map: [!function {name: transform, does: prefix}], as: p}
    - {p.start: [], as: consumer}
    - {consumer.join: [], gives: true}
    - {runner.look: $transform.passed, gives: [a, b]}
    - {client.stats: [t, s], gives: {lag: 0, dead: 0}}

- name: publish_to writes what passes to another topic
  every_flavour: true
  steps:
    - client.subscribe: [raw, s]
    - client.subscribe: [clean, s]
    - client.publish_batch: [raw, [a, b, c]]
    - {client.pipeline: [raw, s], with: {exit_on_empty: true}, as: p}
    - {p.filter: [!function {does: keep, value: [a, c]}], as: p}
    - {p.map: [!function {does: prefix, value: "clean "}], as: p}
    - {p.publish_to: [clean], with: {concurrency: 1}, as: consumer}
    - {consumer.join: [], gives: true}
    - {client.lease_topic: [clean, s], gives: [{text: clean a}, {text: clean c}]}
    - {client.stats: [raw, s], gives: {lag: 0, dead: 0}}

- name: 10,000 open messages take no thread each
  stores: [sqlite]
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, !numbers [1, 10000]]
    - {runner.threads: [], as: before}
    - {client.pipeline: [t, s], with: {max_in_flight: 20000}, as: p}
    - {p.batch: [], as: p}
    - {p.sink: [!function {name: write}], as: consumer}
    - {client.stats: [t, s], gives: {leased: 10000}, eventually: true}
    - {runner.threads: [], gives: !between [1, !sum [$before, 30]]}
    - {consumer.stop: [], gives: {unconfirmed: 0}}
