- name: an Ack completes once, when every branch has ended
  stores: [sqlite]
  steps:
    - {Ack: [!listener outcomes], as: root}
    - {root.fanout: [2], as: rows, gives: !count 2}
    - {root.done: [], gives: false}
    - {root.fanout: [2], raises: invalid_argument}
    - {rows.0.branch: [], as: extra}
    - {rows.0.done: [], gives: true}
    - {rows.0.fail: [], gives: false}
    - {rows.1.skip: [], gives: true}
    - {runner.look: $outcomes, gives: []}
    - {extra.done: [], gives: true}
    - {runner.look: $outcomes, gives: [true], eventually: true}

- name: a fan-out to none completes and a join fails all of its sources
  stores: [sqlite]
  steps:
    - {Ack: [!listener empty], as: root}
    - {root.fanout: [0], gives: []}
    - {runner.look: $empty, gives: [true], eventually: true}
    - {Ack: [!listener first], as: one}
    - {Ack: [!listener second], as: two}
    - {Ack.join: [[$one, $two]], as: joined}
    - {one.done: [], gives: false}
    - {joined.fail: [], with: {reason: disk full}, gives: true}
    - {runner.look: [[$first, $second]], gives: [[false], [false]], eventually: true}

- name: a leased message follows its branches
  every_flavour: true
  steps:
    - client.subscribe: [t, s]
      with: {max_attempts: 1}
    - client.publish_batch: [t, [good, bad]]
    - {client.lease_topic: [t, s], as: leased}
    - {Ack.of: [$leased.0], as: good}
    - {Ack.of: [$leased.1], as: bad}
    - {bad.fanout: [2], as: rows}
    - {rows.0.fail: [], with: {reason: no such column}}
    - good.done: []
    - {client.stats: [t, s], gives: {leased: 1, lag: 1, dead: 0}, eventually: true}
    - rows.1.done: []
    - client.dead_letters: [t, s]
      gives: [{text: bad, reason: no such column}]
      eventually: true

- name: a handler that takes an Ack leaves the message open
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.consume: [t, s, !function {name: handler, does: take_ack}]
      with: {exit_on_empty: true}
      as: consumer
    - {runner.look: $handler.passed, gives: [a], eventually: true}
    - {consumer.join: [], with: {timeout: 0.1s}, gives: false}
    - {client.stats: [t, s], gives: {leased: 1}}
    - handler.acks.0.done: []
    - {consumer.join: [], gives: true}
    - {client.stats: [t, s], gives: {lag: 0, dead: 0}}

- name: a lost branch nacks its source once
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - {client.lease_topic: [t, s], with: {visibility: 3600s}, as: leased}
    - {Ack.of: [$leased.0], as: root}
    - {root.fanout: [3], as: rows}
    - rows.0.done: []
    - rows.1.done: []
    - forget: [[$rows.2.ref]]
    - collect: []
    - client.lease_topic: [t, s]
      with: {wait: 50s}
      gives: [{text: a, attempt: 2}]
    - {client.stats: [t, s], gives: {leased: 1, lag: 1}}
