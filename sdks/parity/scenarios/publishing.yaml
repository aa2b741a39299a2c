- name: a message carries all of its fields
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, first]
    - client.publish: [t, second]
      with: {key: k, headers: {a: "1", b: ""}}
      as: id
    - client.lease_topic: [t, s]
      as: leased
      gives:
        - {offset: 0, key: null, text: first}
        - id: $id
          topic: t
          subscription: s
          partition: 0
          offset: 1
          key: k
          headers: {a: "1", b: ""}
          text: second
          attempt: 1
          published_at: !between [1600000000000, 9000000000000]
          receipt: !not [null]
    - runner.look: $leased.0.headers
      gives: !not [{a: "1"}]
    - runner.look: $leased.1.deadline
      gives: !between [!sum [$leased.1.published_at, 29999], !sum [$leased.1.published_at, 90000]]
    - leased.1.text: []
      gives: second

- name: messages and dead letters show their keys and headers as bytes
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, ""]
    - client.lease_topic: [t, s]
      gives: [{raw_key: null, raw_headers: [], is_tombstone: false}]
    - client.publish: [t, a]
      with: {key: é, headers: {a: "1", b: ""}}
    - client.lease_topic: [t, s]
      gives: &raw
        - raw_key: c3a9
          raw_headers: [["61", "31"], ["62", ""]]
          is_tombstone: false
      as: leased
    - leased.0.reject: []
    - client.dead_letters: [t, s]
      gives: *raw

- name: a tombstone, a binary key and repeated, binary and null headers stay reachable
  stores: [kafka]
  steps:
    - client.subscribe: [t, s]
    - runner.produce:
        - t
        - {key: !bytes ff00, value: null, headers: [[a, "1"], [b, !bytes fe], [a, "2"], [c, null]]}
    - runner.produce: [t, {key: null, value: x, headers: [[c, null]]}]
    - client.lease_topic: [t, s]
      as: leased
      gives: &foreign
        - key: null
          raw_key: ff00
          headers: {a: "2"}
          raw_headers: [["61", "31"], ["62", fe], ["61", "32"], ["63", null]]
          payload: !bytes ""
          is_tombstone: true
        - {raw_key: null, raw_headers: [["63", null]], text: x, is_tombstone: false}
    - leased.0.reject: []
    - leased.1.reject: []
    - client.dead_letters: [t, s]
      gives: *foreign

- name: a batch mixes text, bytes, empty payloads and options
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, []]
      gives: []
    - client.publish_batch:
        [t, [a, !bytes 00ff, "", !outgoing {payload: !bytes "", key: k, headers: {h: v}}]]
      as: ids
    - client.lease_topic: [t, s]
      gives:
        - {id: $ids.0, text: a}
        - {id: $ids.1, payload: !bytes 00ff}
        - {id: $ids.2, payload: !bytes ""}
        - {id: $ids.3, payload: !bytes "", key: k, headers: {h: v}}

- name: other values go as JSON
  languages: [python, node]
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, {order: 7, items: [é, null, true]}]
    - client.publish: [t, not json]
    - client.lease_topic: [t, s]
      as: leased
    - leased.0.json: []
      gives: {order: 7, items: [é, null, true]}
    - leased.1.json: []
      raises: invalid_argument

- name: a payload that is not text fails only its own decoding
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [!bytes ff, good]]
    - client.lease_topic: [t, s]
      as: leased
    - leased.0.text: []
      raises: invalid_argument
    - leased.1.text: []
      gives: good

- name: a repeated dedup_id stores nothing
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
      with: {dedup_id: once}
      as: id
    - client.publish: [t, b]
      with: {dedup_id: once}
      gives: $id
    - client.publish_batch: [t, [!outgoing {payload: c, dedup_id: once}, d]]
      gives: [$id, !not [$id]]
    - client.lease_topic: [t, s]
      gives: [{text: a}, {text: d}]

- name: a delayed message arrives when its delay ends
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [!outgoing {payload: much later, delay: 900s}]]
    - runner.now: []
      as: published
    - client.publish: [t, soon]
      with: {delay: 0.3s}
    - client.lease_topic: [t, s]
      with: {wait: 50s}
      gives: [{text: soon, attempt: 1}]
      not_before: [$published, 0.29s]
    - client.stats: [t, s]
      gives: {ready: 0, leased: 1, delayed: 1, lag: 2}

- name: a batch with one bad item stores nothing
  steps:
    - client.subscribe: [t, s]
    - client.publish_batch: [t, [a, !outgoing {payload: b, key: !repeat [k, 1025]}]]
      raises: too_large
    - client.stats: [t, s]
      gives: {lag: 0}

- name: ack_and_publish does both or neither
  steps:
    - client.subscribe: [in, s]
    - client.subscribe: [out, s]
    - client.publish_batch: [in, [a, b, c]]
    - client.lease_topic: [in, s]
      as: leased
    - client.ack_and_publish: [$leased.0, out, [A]]
      gives: true
    - client.ack_and_publish: [[$leased.0, $leased.1], out, [never]]
      gives: false
    - client.stats: [in, s]
      gives: {leased: 2}
    - client.ack_and_publish:
        [[$leased.1.receipt, $leased.2.receipt], out, [B, !outgoing {payload: C, key: k}]]
      gives: true
    - client.stats: [in, s]
      gives: {lag: 0}
    - client.lease_topic: [out, s]
      gives: [{text: A}, {text: B}, {text: C, key: k}]
