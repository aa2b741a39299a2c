- name: acked never returns, nacked returns at once, and left returns at its deadline
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c]]
      as: ids
    - client.lease_topic: [t, s]
      with: {visibility: 600s}
      as: first
      gives: [{text: a, attempt: 1}, {text: b, attempt: 1}, {text: c, attempt: 1}]
    - client.ack_message: [$first.0]
      gives: true
    - client.nack_message: [$first.1]
      gives: true
    - client.lease_topic: [t, s]
      gives: [{id: $ids.1, attempt: 2}]
    - runner.now: []
      as: shortened
    - client.extend_message: [$first.2, 0.3s]
      gives: true
    - client.lease_topic: [t, s]
      with: {wait: 50s}
      gives: [{id: $ids.2, attempt: 2}]
      not_before: [$shortened, 0.29s]
    - client.lease_topic: [t, s]
      gives: []

- name: a message settles itself
  every_flavour: true
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c, d, e]]
    - client.lease_topic: [t, s]
      as: leased
    - leased.0.ack: []
      gives: true
    - leased.0.ack: []
      gives: false
    - leased.1.nack: []
      with: {delay: 600s, reason: busy}
      gives: true
    - leased.2.reject: []
      with: {reason: bad}
      gives: true
    - leased.3.extend: [600s]
      gives: true
    - leased.4.release: []
      gives: true
    - client.stats: [t, s]
      gives: {ready: 1, lag: 3, dead: 1, expired: 0, committed_offset: 1,
              oldest_age: !between [0, 120]}
    - {client.stats: [t, s], needs: exact_leases, gives: {leased: 1, delayed: 1}}
    - client.pending: [t, s]
      needs: pending
      gives:
        - {offset: 1, state: delayed, attempt: 1, holder: null, reason: busy,
           due_at: !between [!sum [$leased.1.published_at, 599999], 9000000000000]}
        - {offset: 3, state: leased, attempt: 1, holder: !contains ":", reason: null}
        - {offset: 4, state: ready, attempt: 0}
    - client.pending: [t, s]
      needs: pending
      with: {limit: 1}
      gives: [{offset: 1}]
    - client.lease_topic: [t, s]
      as: released
      gives: [{text: e}]
    - {runner.look: $released.0.attempt, needs: free_release, gives: 1}
    - {runner.look: $released.0.attempt, lacks: free_release, gives: 2}

- name: a stale holder changes nothing
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.lease_topic: [t, s]
      with: {visibility: 0.05s}
      as: stale
    - client.lease_topic: [t, s]
      with: {wait: 50s}
      as: current
      gives: [{attempt: 2}]
    - client.ack_message: [$stale.0]
      gives: false
    - client.nack_message: [$stale.0]
      gives: false
    - client.reject_message: [$stale.0]
      gives: false
    - client.extend_message: [$stale.0, 0.001s]
      gives: false
    - client.release_message: [$stale.0]
      gives: false
    - client.ack_message: [$current.0]
      gives: true
    - client.stats: [t, s]
      gives: {lag: 0, dead: 0, oldest_age: null, committed_offset: 1}

- name: a late ack succeeds if nobody took the message
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.lease_topic: [t, s]
      with: {visibility: 0.01s}
      as: leased
    - client.stats: [t, s]
      gives: {ready: 1}
      eventually: true
    - leased.0.ack: []
      gives: true

- name: batch settling gives one result each
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c, d]]
    - client.lease_topic: [t, s]
      with: {limit: 3}
      as: leased
      gives: !count 3
    - client.ack_messages: [[]]
      gives: []
    - client.ack_messages: [[$leased.0.receipt]]
      gives: [true]
    - client.nack_messages: [[$leased.0, $leased.1]]
      with: {delay: 600s, reason: later}
      gives: [false, true]
    - client.ack_messages: [$leased]
      gives: [false, false, true]
    - client.pending: [t, s]
      needs: pending
      gives: [{offset: 1, state: delayed, reason: later}, {offset: 3, state: ready}]

- name: a waiting lease wakes for a publish and for a nack
  no_recheck: true
  steps:
    - client.subscribe: [t, s]
    - client.lease_topic: [t, s]
      with: {wait: 0.05s}
      gives: []
    - client.lease_topic: [t, s]
      with: {wait: 3600s, visibility: 3600s}
      background: waiting
    # On PostgreSQL a new listener wakes its waiters several times at first, whatever happens.
    - runner.sleep: 2s
    - client.publish: [t, a]
    - runner.look: $waiting
      as: leased
      gives: [{text: a}]
    - client.lease_topic: [t, s]
      with: {wait: 3600s}
      background: waiting
    - runner.sleep: 0.3s
    - client.nack_message: [$leased.0]
      with: {delay: 0.05s, reason: again}
    - runner.look: $waiting
      gives: [{text: a, attempt: 2}]

- name: an ordered subscription hands out one message per key
  steps:
    - client.subscribe: [t, s]
      with: {ordered: true}
    - client.publish_batch: [t, !keyed [a, [a1, a2, a3]]]
    - client.publish_batch: [t, [!outgoing {payload: b1, key: b}, keyless]]
    - client.lease_topic: [t, s]
      as: leased
      gives: [{text: a1}, {text: b1}, {text: keyless}]
    - client.pending: [t, s]
      needs: pending
      gives: [{state: leased}, {state: blocked}, {state: blocked}, {state: leased}, {state: leased}]
    - leased.0.nack: []
    - client.lease_topic: [t, s]
      as: leased
      gives: [{text: a1, attempt: 2}]
    - leased.0.ack: []
    - client.lease_topic: [t, s]
      as: leased
      gives: [{text: a2}]
    - leased.0.reject: []
    - client.lease_topic: [t, s]
      gives: [{text: a3}]

- name: dead letters are listed in pages
  steps:
    - client.subscribe: [t, s]
      with: {max_attempts: 1}
    - client.publish_batch: [t, [!outgoing {payload: a, key: k, headers: {h: v}}, b, c, d]]
      as: ids
    - client.lease_topic: [t, s]
      as: leased
    - client.nack_message: [$leased.0]
      with: {reason: out of attempts}
    - client.reject_message: [$leased.1]
      with: {reason: malformed}
    - leased.2.reject: []
    - leased.3.reject: []
    - client.dead_letters: [t, s]
      gives:
        - {id: $ids.0, text: a, key: k, headers: {h: v}, attempt: 1, reason: out of attempts,
           dead_at: !between [!sum [$leased.0.published_at, -1], 9000000000000]}
        - {id: $ids.1, reason: malformed}
        - {id: $ids.2}
        - {id: $ids.3}
    - {client.dead_letters: [t, s], with: {limit: 1}, as: page, gives: !count 1}
    - {client.dead_letters: [t, s], with: {after: $page.0.id}, gives: !count 3}
    - client.dead_letters: [t, s]
      needs: offsets
      with: {after: $ids.1}
      gives: [{text: c}, {text: d}]

- name: dead letters are redriven and discarded
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c, d]]
      as: ids
    - client.lease_topic: [t, s]
      as: leased
    - leased.0.reject: []
    - leased.1.reject: []
    - leased.2.reject: []
    - leased.3.reject: []
    - client.redrive: [t, s]
      with: {ids: []}
      gives: 0
    - client.discard_dead_letters: [t, s]
      with: {ids: []}
      gives: 0
    - client.redrive: [t, s]
      with: {ids: [$ids.0]}
      gives: 1
    - client.discard_dead_letters: [t, s]
      with: {ids: [$ids.1]}
      gives: 1
    - client.redrive: [t, s]
      gives: 2
    - client.lease_topic: [t, s]
      as: again
      gives: [{id: $ids.0, attempt: 1}, {text: c, attempt: 1}, {text: d, attempt: 1}]
    - leased.0.ack: []
      gives: false
    - again.0.reject: []
    - client.discard_dead_letters: [t, s]
      gives: 1
    - client.stats: [t, s]
      gives: {dead: 0, leased: 2}

- name: a cursor reads without leasing and never moves back
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b, c]]
    - client.read_topic: [t, s]
      with: {limit: 2}
      as: read
      gives: [{text: a, receipt: null, deadline: null}, {text: b}]
    - read.0.ack: []
      raises: invalid_argument
    - client.ack_topic: [t, s, 1]
      gives: true
    - client.ack_topic: [t, s, 0]
      gives: false
    - client.ack_topic: [t, s, 3]
      raises: invalid_argument
    - client.read_topic: [t, s]
      gives: [{text: c}]

- name: seeking moves the subscription and voids its leases
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b]]
    - runner.sleep: 0.02s
    - client.publish: [t, c]
    - client.lease_topic: [t, s]
      as: leased
    - client.seek: [t, s, latest]
    - client.stats: [t, s]
      gives: {lag: 0, committed_offset: 3}
    - client.seek: [t, s, 1]
    - client.read_topic: [t, s]
      gives: [{text: b}, {text: c}]
    - client.seek: [t, s, !time [!sum [$leased.2.published_at, -5]]]
    - client.read_topic: [t, s]
      gives: [{text: c}]
    - client.seek: [t, s, earliest]
    - client.lease_topic: [t, s]
      gives: [{text: a, attempt: 1}, {text: b}, {text: c}]
    - leased.0.ack: []
      gives: false

- name: large and small dead letters are listed whole and in order
  stores: [sqlite]
  steps:
    - client.subscribe: [t, s]
      with: {max_attempts: 1}
    - {client.publish: [t, !repeat [a, 5000]], with: {key: k, headers: {h: v}}}
    - client.publish_batch: [t, [small, !repeat [b, 70000]]]
    - {client.lease_topic: [t, s], as: leased}
    - {client.nack_messages: [$leased], with: {reason: why}}
    - client.dead_letters: [t, s]
      gives:
        - {text: !repeat [a, 5000], key: k, headers: {h: v}, reason: why, offset: 0}
        - {text: small, offset: 1}
        - {text: !repeat [b, 70000], key: null, reason: why, offset: 2}
