# `client` and `other` are on one store, in each of the nine pairs of languages.

- name: any text and any bytes pass unchanged
  pair: true
  steps:
    - runner.look: "👩‍👩‍👧 \0 שלום مرحبا \uFEFF e\u0301 \U0010FFFF"
      as: text
    - other.subscribe: [t, s]
    - {client.subscribe: [t, s], lacks: shared_state}
    - client.publish: [t, $text]
      with: {key: $text, headers: {"🔑שם": $text, __proto__: kept}}
      as: id
    - client.publish: [t, !every_byte ""]
    - client.publish: [t, "\uFEFFstarts with a byte order mark"]
    - other.lease_topic: [t, s]
      as: leased
      gives:
        - {id: $id, text: $text, key: $text, headers: {"🔑שם": $text, __proto__: kept}}
        - {payload: !every_byte ""}
        - {offset: 2, key: null}
    - leased.0.text: []
      gives: $text
    - leased.2.text: []
      gives: "\uFEFFstarts with a byte order mark"
    - leased.0.reject: []
      with: {reason: $text}
    - client.dead_letters: [t, s]
      gives: [{text: $text, key: $text, reason: $text}]

- name: awkward names work and do not collide
  needs: [shared_state]
  pair: true
  steps:
    - client.subscribe: ["a:b", c]
    - client.subscribe: [a, "b:c"]
    - client.subscribe: ["a%3Ab", c]
    - client.subscribe: ["{'a\" b}%\\ 🎉", "}{ '; --"]
    - {client.publish: ["a:b", one], with: {headers: {"a\0b": v}}}
    - client.publish: [a, two]
    - client.publish: ["a%3Ab", three]
    - client.publish: ["{'a\" b}%\\ 🎉", four]
    - other.lease_topic: ["a:b", c]
      gives: [{text: one, headers: {"a\0b": v}}]
    - other.lease_topic: [a, "b:c"]
      gives: [{text: two}]
    - other.lease_topic: ["a%3Ab", c]
      gives: [{text: three}]
    - other.lease_topic: ["{'a\" b}%\\ 🎉", "}{ '; --"]
      as: leased
      gives: [{text: four, topic: "{'a\" b}%\\ 🎉", subscription: "}{ '; --"}]
    - client.ack_message: [$leased.0.receipt]
      gives: true

- name: a receipt from one language settles in another
  needs: [shared_state]
  pair: true
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c, d]]
    - client.lease_topic: [t, s]
      as: leased
    - other.extend_message: [$leased.0.receipt, 600s]
      gives: true
    - other.ack_message: [$leased.0.receipt]
      gives: true
    - other.nack_message: [$leased.1.receipt]
      gives: true
    - other.release_message: [$leased.2.receipt]
      gives: true
    - other.reject_message: [$leased.3.receipt]
      gives: true
    - client.ack_messages: [$leased]
      gives: [false, false, false, false]
    - client.stats: [t, s]
      gives: {ready: 2, lag: 2, dead: 1}

- name: a publish in one language wakes a lease in another
  pair: true
  no_recheck: true
  steps:
    - other.subscribe: [t, s]
    - other.lease_topic: [t, s]
      with: {wait: 3600s}
      background: waiting
    - runner.sleep: 2s
    - client.publish: [t, a]
    - runner.look: $waiting
      gives: [{text: a}]

- name: another language takes over where a closed client left off
  stores: [kafka, sqs]
  pair: true
  steps:
    - client.subscribe: [t, s]
    - other.subscribe: [t, s]
    - client.publish_batch: [t, [a, b]]
    - {client.lease_topic: [t, s], as: leased}
    - {other.ack_message: [$leased.0.receipt], lacks: shared_state, gives: false}
    - {leased.1.ack: [], gives: true}
    - {leased.0.nack: [], gives: true}
    - client.close: []
    - {other.lease_topic: [t, s], with: {wait: 50s}, as: again, gives: [{text: a, attempt: 2}]}
    - {again.0.ack: [], gives: true}
    - {other.stats: [t, s], gives: {lag: 0, committed_offset: 2}}
