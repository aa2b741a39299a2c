- name: browse reads the log in pages, either way
  steps:
    - client.publish_batch: [t, !keyed [k, [a, b, c]]]
    - client.browse: [t]
      with: {limit: 2}
      as: page
      gives: {messages: [{text: a, key: k, attempt: 0, receipt: null, deadline: null}, {text: b}]}
    - {client.browse: [t], with: {start: $page.next}, gives: {messages: [{text: c}], next: null}}
    - {client.browse: [t], with: {newest_first: true, limit: 2}, as: back, gives: {messages: [{text: c}, {text: b}]}}
    - {client.browse: [t], with: {newest_first: true, start: $back.next}, gives: {messages: [{text: a}], next: null}}
    - {client.browse: [t], with: {start: latest}, gives: {messages: [], next: null}}
    - {client.browse: [t], with: {start: !time [1000]}, gives: {messages: !count 3}}
    - {client.browse: [t], with: {start: 2}, needs: cursor, gives: {messages: [{text: c, topic: t, subscription: ""}]}}

- name: browse searches by key, tenant, headers and payload
  steps:
    - client.publish_batch:
        - t
        - - !outgoing {payload: apple, key: k}
          - !outgoing {payload: berry, tenant: acme}
          - !outgoing {payload: cherry, headers: {eventType: order.paid}}
    - {client.browse: [t], with: {key: k}, gives: {messages: [{text: apple}]}}
    - {client.browse: [t], with: {tenant: acme}, gives: {messages: [{text: berry, tenant: acme}]}}
    - {client.browse: [t], with: {where: {eventType: order.*}}, gives: {messages: [{text: cherry}]}}
    - {client.browse: [t], with: {contains: rry, tenant: ""}, gives: {messages: [{text: cherry}]}}

- name: get_message tells a message's state on each subscription
  steps:
    - client.subscribe: [t, isDone]
    - client.subscribe: [t, gave_up]
    - client.subscribe: [t, busy]
    - client.subscribe: [t, idle]
    - {client.publish: [t, a], with: {key: k, tenant: acme}, as: id}
    - {client.lease_topic: [t, isDone], as: done}
    - done.0.ack: []
    - {client.lease_topic: [t, gave_up], as: dead}
    - {dead.0.reject: [], with: {reason: bad, detail: line 7}}
    - client.lease_topic: [t, busy]
    - client.pause: [t, idle]
    - client.get_message: [t, $id]
      gives:
        id: $id
        text: a
        key: k
        tenant: acme
        receipt: null
        states:
          isDone: {state: settled, holder: null, due_at: null, dead_at: null, reason: null, detail: null}
          gave_up: {state: dead, attempt: 1, reason: bad, detail: line 7, dead_at: &recent !between [1700000000000, 4102444800000]}
          busy: {state: leased, attempt: 1, holder: !contains ":", due_at: *recent, waits_for: null}
          idle: {state: ready, attempt: 0, waits_for: paused}
    - {client.get_message: [t, !repeat ["0", 32]], gives: null}

- name: peek shows unsettled messages with their payloads and failures
  steps:
    - {client.subscribe: [t, s], with: {ordered: true}}
    - client.publish_batch: [t, [!outgoing {payload: a, key: k}, b, c, d, !outgoing {payload: e, key: k}]]
    - {client.lease_topic: [t, s], as: leased, gives: !count 4}
    - {client.nack_message: [$leased.0], with: {delay: 600s, reason: busy, detail: first}}
    - {leased.1.nack: [], with: {delay: 600s, detail: second}}
    - {client.nack_messages: [[$leased.2]], with: {delay: 600s, detail: third}}
    - client.peek: [t, s]
      gives:
        - {text: a, state: delayed, attempt: 1, reason: busy, detail: first, holder: null, waits_for: null,
           due_at: !between [1700000000000, 4102444800000], receipt: null}
        - {text: b, reason: null, detail: second}
        - {text: c, detail: third}
        - {text: d, state: leased, holder: !contains ":", detail: null}
        - {text: e, state: blocked, attempt: 0, due_at: null}
    - {client.peek: [t, s], with: {limit: 1, after: 1}, gives: [{text: c, offset: 2}]}
    - {client.pending: [t, s], with: {limit: 1}, gives: [{reason: busy, detail: first}]}

- name: one message can be hurried, skipped or cancelled
  steps:
    - client.subscribe: [t, s]
    - client.subscribe: [t, other]
    - {client.publish_batch: [t, [!outgoing {payload: a, delay: 600s}, b, c]], as: ids}
    - {client.retry_now: [t, s, $ids.0], gives: true}
    - {client.retry_now: [t, s, $ids.1], gives: false}
    - {client.skip: [t, s, $ids.1], gives: true}
    - {client.skip: [t, s, $ids.1], gives: false}
    - {client.cancel: [t, $ids.2], gives: true}
    - {client.cancel: [t, $ids.2], gives: false}
    - {client.lease_topic: [t, s], gives: [{text: a}]}
    - {client.lease_topic: [t, other], gives: [{text: b}]}

- name: dead letters are chosen by key, tenant and text
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch:
        - t
        - [!outgoing {payload: a, key: k}, !outgoing {payload: b, tenant: acme}, needle, d]
    - {client.lease_topic: [t, s], as: leased}
    - {client.reject_message: [$leased.0], with: {reason: bad, detail: line 7}}
    - client.reject_message: [$leased.1]
    - client.reject_message: [$leased.2]
    - {client.reject_message: [$leased.3], with: {reason: a needle}}
    - {client.dead_letters: [t, s], with: {key: k}, gives: [{text: a, reason: bad, detail: line 7}]}
    - {client.dead_letters: [t, s], with: {tenant: acme}, gives: [{text: b, tenant: acme, detail: null}]}
    - {client.dead_letters: [t, s], with: {contains: needle}, gives: [{text: needle}, {text: d}]}
    - {client.dead_letters: [t, s], with: {contains: needle, limit: 1, after: $leased.2.id}, gives: [{text: d}]}
    - {client.redrive: [t, s], with: {key: k, tenant: acme}, gives: 0}
    - {client.redrive: [t, s], with: {contains: bad}, gives: 1}
    - {client.discard_dead_letters: [t, s], with: {key: k, contains: needle}, gives: 0}
    - {client.discard_dead_letters: [t, s], with: {tenant: acme}, gives: 1}
    - {client.stats: [t, s], gives: {ready: 1, dead: 2}}

- name: a handler's failure leaves its trace and its worker
  needs: [letter_search]
  steps:
    - {client.subscribe: [t, s], with: {max_attempts: 1}}
    - client.publish_batch: [t, [a, b]]
    - client.consume: [t, s, !function {name: handler, fails_on: [a], rejects_on: [b], gated: true}]
    - {client.workers: [t, s], eventually: true, gives: !count 1, as: workers}
    - runner.open: handler
    - {client.stats: [t, s], eventually: true, gives: {dead: 2}}
    - client.dead_letters: [t, s]
      with: {contains: failed}
      gives: [{reason: !contains a failed, detail: !contains a failed}]
    - client.dead_letters: [t, s]
      with: {contains: rejected}
      gives: [{reason: b is rejected, detail: !contains b is rejected}]
    - {client.dead_letters: [t, s], gives: !repeat [[{detail: !contains $workers.0.holder}], 2]}

- name: workers lists live consumers, idle ones too
  steps:
    - client.subscribe: [t, s]
    - {client.workers: [t, s], gives: []}
    - {client.stats: [t, s], gives: {workers: 0}}
    - client.publish: [t, a]
    - {client.consume: [t, s, !function {}], with: {concurrency: 3}, as: consumer}
    - client.workers: [t, s]
      eventually: true
      gives:
        - {holder: !contains ":", language: $language, version: !contains ".", concurrency: 3,
           started_at: &lately !between [1700000000000, 4102444800000], seen_at: *lately,
           received: 1, acked: 1, failed: 0, released: 0, unconfirmed: 0, lost: 0, errors: 0,
           in_flight: 0, running: 0}
    - {client.stats: [t, s], gives: {workers: 1}}
    - consumer.stop: []
    - {client.workers: [t, s], eventually: true, gives: []}

- name: bad ids and searches are refused
  stores: [sqlite]
  steps:
    - client.subscribe: [t, s]
    - {client.publish: [t, a], as: id}
    - {client.get_message: [t, nonsense], raises: invalid_argument, saying: nonsense}
    - {client.cancel: [t, nonsense], raises: invalid_argument}
    - {client.retry_now: [t, s, nonsense], raises: invalid_argument}
    - {client.skip: [t, missing, $id], raises: not_found}
    - {client.browse: [t], with: {start: middle}, raises: invalid_argument, saying: middle}
    - {client.browse: [t], with: {limit: 0}, raises: invalid_argument, saying: limit}
    - {client.browse: [missing], raises: not_found}
    - {client.peek: [t, s], with: {after: -1}, raises: invalid_argument}
    - {client.workers: [t, missing], raises: not_found}

- name: ids and filters do not mix
  stores: [sqlite]
  languages: [python, node]
  steps:
    - client.subscribe: [t, s]
    - {client.publish: [t, a], as: id}
    - {client.redrive: [t, s], with: {ids: [$id], key: k}, raises: invalid_argument, saying: either}

- name: brokers refuse to find single messages
  stores: [kafka, sqs]
  steps:
    - client.subscribe: [t, s]
    - {client.publish: [t, a], as: id}
    - {client.stats: [t, s], gives: {workers: null, waits_for: null}}
    - {client.browse: [t], lacks: browse, raises: unsupported}
    - {client.get_message: [t, $id], lacks: single_messages, raises: unsupported}
    - {client.cancel: [t, $id], lacks: single_messages, raises: unsupported}
    - {client.retry_now: [t, s, $id], lacks: single_messages, raises: unsupported}
    - {client.skip: [t, s, $id], lacks: single_messages, raises: unsupported}
    - {client.peek: [t, s], lacks: pending, raises: unsupported}
    - {client.workers: [t, s], lacks: workers, raises: unsupported}
    - {client.dead_letters: [t, s], with: {key: k}, lacks: letter_search, raises: unsupported}
    - {client.dead_letters: [t, s], with: {tenant: acme}, lacks: letter_search, raises: unsupported}
    - {client.dead_letters: [t, s], with: {contains: a}, lacks: letter_search, raises: unsupported}
    - {client.redrive: [t, s], with: {key: k}, lacks: letter_search, raises: unsupported}
    - {client.discard_dead_letters: [t, s], with: {key: k}, lacks: letter_search, raises: unsupported}
