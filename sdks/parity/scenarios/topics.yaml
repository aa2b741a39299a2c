- name: topic settings have defaults and only given ones change
  steps:
    - client.list_topics: []
      gives: []
    - client.create_topic: [t]
      gives: null
    - client.list_topics: []
      gives: [{name: t, retention: 3600s, max_age: null, dedup_window: 300s, next_offset: 0}]
    - client.create_topic: [t]
      with: {retention: 60s, max_age: 7200s, dedup_window: 1.5s}
    - client.create_topic: [t]
      with: {retention: 90s}
    - client.publish: [t, a]
    - client.list_topics: []
      gives: [{name: t, retention: 90s, max_age: 7200s, dedup_window: 1.5s, next_offset: 1}]
    - client.create_topic: [t]
      with: {max_age: !clear ""}
    - client.list_topics: []
      gives: [{retention: 90s, max_age: null}]
    - client.delete_topic: [t]
      gives: true
    - client.delete_topic: [t]
      gives: false
    - client.list_topics: []
      gives: []

- name: a topic is created, listed and deleted
  steps:
    - client.create_topic: [t]
    - client.create_topic: [t]
    - {client.list_topics: [], gives: [{name: t}], eventually: true}
    - {client.delete_topic: [t], gives: true}
    - {client.delete_topic: [t], gives: false}

- name: subscribing again changes settings but not the position
  steps:
    - client.subscribe: [t, s]
      gives: null
    - client.list_subscriptions: [t]
      gives: [{name: s, max_attempts: 10, ordered: false, paused: false}]
    - client.publish: [t, a]
    - client.subscribe: [t, s]
      with: {max_attempts: 3}
    - {client.subscribe: [t, s], with: {start: latest}, needs: offsets}
    - client.subscribe: [t, s]
    - client.subscribe: [t, s]
      with: {ordered: true}
      needs: fan_out
      raises: invalid_argument
      saying: ordered
    - client.list_subscriptions: [t]
      gives: [{name: s, max_attempts: 3, ordered: false}]
    - client.lease_topic: [t, s]
      gives: [{text: a}]

- name: every subscription gets every message from where it starts
  steps:
    - client.publish_batch: [t, [a, b]]
    - client.subscribe: [t, earliest]
    - client.subscribe: [t, latest]
      with: {start: latest}
    - client.subscribe: [t, offset]
      with: {start: 1}
    - client.subscribe: [t, time]
      with: {start: !time [1000]}
    - client.publish: [t, c]
    - client.lease_topic: [t, earliest]
      gives: [{text: a}, {text: b}, {text: c}]
    - client.lease_topic: [t, latest]
      gives: [{text: c}]
    - client.lease_topic: [t, offset]
      gives: [{text: b}, {text: c}]
    - client.lease_topic: [t, time]
      gives: [{text: a}, {text: b}, {text: c}]

- name: unsubscribing voids leases and the name starts clean
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.lease_topic: [t, s]
      as: old
    - client.unsubscribe: [t, s]
      gives: true
    - client.unsubscribe: [t, s]
      gives: false
    - client.subscribe: [t, s]
    - client.lease_topic: [t, s]
      gives: [{text: a, attempt: 1}]
    - old.0.ack: []
      gives: false
    - client.stats: [t, s]
      gives: {leased: 1}

- name: a paused subscription accumulates
  steps:
    - client.subscribe: [t, s]
    - client.pause: [t, s]
    - client.publish: [t, a]
    - client.lease_topic: [t, s]
      gives: []
    - client.list_subscriptions: [t]
      gives: [{paused: true}]
    - client.resume: [t, s]
    - client.lease_topic: [t, s]
      gives: [{text: a}]

- name: clean-up waits for every subscription
  steps:
    - client.create_topic: [t]
      with: {retention: 0s}
    - client.subscribe: [t, leases]
    - client.subscribe: [t, reads]
    - client.publish_batch: [t, [a, b]]
    - client.lease_topic: [t, leases]
      as: leased
    - client.ack_messages: [$leased]
    - client.clean_up: [t]
      gives: 0
    - client.read_topic: [t, reads]
      gives: [{text: a}, {text: b}]
    - client.ack_topic: [t, reads, 1]
    # Clients also clean up by themselves, so some may be gone already.
    - client.clean_up: [t]
      gives: !between [0, 2]
    - client.subscribe: [t, late]
    - client.lease_topic: [t, late]
      gives: []

- name: max_age deletes unsettled messages and counts them
  steps:
    - client.create_topic: [t]
      with: {max_age: 0.05s}
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, b]]
    - runner.sleep: 0.1s
    - client.clean_up: [t]
    - client.stats: [t, s]
      gives: {lag: 0, expired: 2}

- name: log stores offer everything
  stores: [sqlite, postgres, redis]
  steps:
    - client.capabilities: []
      gives: !unordered [ack_and_publish, atomic_batch, attempt_alone, auto_create, cursor, dedup,
                         delay, exact_leases, fan_out, free_release, offsets, ordered, pause,
                         pending, redrive, retention, seek, shared_state, unsubscribe,
                         work_sharing, filter, flow_control, priority, browse, letter_search,
                         schedule, single_messages, workers]

- name: memory is private to its client
  stores: [sqlite]
  steps:
    - connect: ["memory://"]
      as: one
    - connect: ["memory://"]
      as: two
    - one.publish: [t, a]
    - one.list_topics: []
      gives: [{name: t}]
    - two.list_topics: []
      gives: []

- name: with no URL the store is a file in the working folder
  stores: [sqlite]
  steps:
    - connect: [null]
      with: {durability: strict, timeout: 20s}
      as: unnamed
    - unnamed.publish: [t, a]
    - connect: [ackline.db]
      with: {durability: relaxed}
      as: named
    - named.delete_topic: [t]
      gives: true
