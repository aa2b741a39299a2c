- name: unknown names are not found
  steps:
    - client.subscribe: [orders, billing]
    - client.lease_topic: [orders, biling]
      raises: not_found
      saying: biling
    - client.stats: [order, billing]
      raises: not_found
      saying: order
    - client.list_subscriptions: [order]
      raises: not_found
    - client.seek: [orders, biling, latest]
      needs: seek
      raises: not_found
    - client.dead_letters: [orders, biling]
      raises: not_found

- name: bad arguments are refused
  steps:
    - client.subscribe: [t, s]
    - {client.publish: ["", a], raises: invalid_argument}
    - {client.publish: ["line\nbreak", a], raises: invalid_argument}
    - {client.publish: [!repeat [t, 256], a], raises: invalid_argument}
    - {client.publish: [t, a], with: {delay: -1s}, raises: invalid_argument}
    - {client.lease_topic: [t, s], with: {limit: 0}, raises: invalid_argument}
    - {client.lease_topic: [t, s], with: {limit: -1}, raises: invalid_argument}
    - {client.lease_topic: [t, s], with: {visibility: 0s}, raises: invalid_argument}
    - {client.lease_topic: [t, s], with: {wait: -1s}, raises: invalid_argument}
    - {client.subscribe: [t, s], with: {max_attempts: -1}, raises: invalid_argument}
    - {client.ack_topic: [t, s, -1], needs: cursor, raises: invalid_argument}
    - {client.ack_message: [not a receipt], raises: invalid_argument}
    - {client.redrive: [t, s], with: {ids: [not an id]}, raises: invalid_argument}
    - client.stats: [t, s]
      gives: {lag: 0}

- name: lone surrogates are refused wherever text goes
  steps:
    - client.subscribe: [t, s]
    - {client.publish: [t, "\uD800"], raises: invalid_argument}
    - {client.publish: ["\uD800", a], raises: invalid_argument}
    - {client.publish: [t, a], with: {key: "\uDC00"}, raises: invalid_argument}
    - {client.publish: [t, a], with: {headers: {h: "\uD800"}}, raises: invalid_argument}
    - {client.publish: [t, a], with: {dedup_id: "\uD800"}, raises: invalid_argument}
    - {client.subscribe: [t, "\uD800"], raises: invalid_argument}
    - {client.lease_topic: [t, "\uD800"], raises: invalid_argument}
    - client.stats: [t, s]
      gives: {lag: 0}

- name: a closed client refuses calls and ends waiting ones
  no_recheck: true
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - client.lease_topic: [t, s]
      with: {visibility: 3600s}
      as: leased
    - client.lease_topic: [t, s]
      with: {wait: 3600s}
      background: waiting
    - runner.sleep: 0.3s
    - client.close: []
    - client.close: []
    - {runner.look: $waiting, raises: closed}
    - {client.publish: [t, b], raises: closed}
    - {client.stats: [t, s], raises: closed}
    - {leased.0.ack: [], raises: closed}

- name: what a back end lacks is unsupported and changes nothing
  stores: [kafka, sqs]
  every_flavour: true
  steps:
    - client.subscribe: [t, s]
    - client.publish: [t, a]
    - {client.lease_topic: [t, s], with: {visibility: 600s}, as: leased}
    - {client.ack_and_publish: [$leased.0, t, [b]], lacks: ack_and_publish, raises: unsupported}
    - {client.read_topic: [t, s], lacks: cursor, raises: unsupported}
    - {client.ack_topic: [t, s, 0], lacks: cursor, raises: unsupported}
    - {client.publish: [t, b], with: {dedup_id: once}, lacks: dedup, raises: unsupported}
    - {client.publish: [t, b], with: {delay: 1s}, lacks: delay, raises: unsupported}
    - {client.subscribe: [t, second], lacks: fan_out, raises: unsupported}
    - {client.subscribe: [t, s], with: {start: latest}, lacks: offsets, raises: unsupported}
    - {client.pause: [t, s], lacks: pause, raises: unsupported}
    - {client.resume: [t, s], lacks: pause, raises: unsupported}
    - {client.pending: [t, s], lacks: pending, raises: unsupported}
    - {client.redrive: [t, s], lacks: redrive, raises: unsupported}
    - {client.discard_dead_letters: [t, s], lacks: redrive, raises: unsupported}
    - {client.create_topic: [t], with: {retention: 60s}, lacks: retention, raises: unsupported}
    - {client.create_topic: [t], with: {max_age: 60s}, lacks: retention, raises: unsupported}
    - {client.create_topic: [t], with: {dedup_window: 60s}, lacks: retention, raises: unsupported}
    - {client.clean_up: [t], lacks: retention, raises: unsupported}
    - {client.seek: [t, s, latest], lacks: seek, raises: unsupported}
    - {client.unsubscribe: [t, s], lacks: unsubscribe, raises: unsupported}
    - {client.stats: [t, s], gives: {leased: 1, lag: 1}}
    - {leased.0.ack: [], gives: true}

- name: an unknown scheme is not a file name
  stores: [sqlite]
  steps:
    - {connect: ["postgress://localhost/db"], raises: invalid_argument, saying: postgress}

- name: strict durability is refused where the server does not sync every write
  stores: [redis]
  steps:
    - {connect: [$url], with: {durability: strict}, raises: unsupported, saying: appendfsync}

- name: a wrong login is unauthorized and its password is not shown
  stores: [postgres, redis]
  steps:
    - {connect: [$url_with_wrong_login], raises: unauthorized, as: error}
    - runner.look: $error.message
      gives: !not [!contains hunter2]

- name: a server that does not answer is unavailable
  stores: [sqlite]
  steps:
    - connect: [!join ["postgres://user:hunter2@127.0.0.1:", $closed_port, /db]]
      with: {timeout: 0.2s}
      raises: unavailable
      as: error
    - runner.look: $error.message
      gives: !not [!contains hunter2]

- name: a file that cannot be made is a storage error
  stores: [sqlite]
  steps:
    - runner.write: [!join [$folder, /file], text]
    - {connect: [!join [$folder, /file/queue.db]], raises: storage}

- name: a panic is an error and the client goes on
  stores: [sqlite]
  steps:
    - {panic: [$client], raises: internal}
    - client.publish: [t, a]
