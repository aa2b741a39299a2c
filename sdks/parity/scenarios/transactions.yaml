- name: a publish lasts only if its transaction commits
  steps:
    - {database: [&shop !join [$folder, /shop.db]], as: source}
    - {connect: [$url], with: {outbox: $source}, as: app}
    - app.subscribe: [t, s]
    - {begin: [*shop], as: undone}
    - {app.publish: [t, never], with: {tx: $undone}}
    - rollback: [$undone]
    - {begin: [*shop], as: tx}
    - {app.publish: [t, !every_byte ""], with: {key: k, headers: {a: b}, tx: $tx}, as: id}
    - commit: [$tx]
    - app.lease_topic: [t, s]
      with: {wait: 60s}
      gives: [{id: $id, payload: !every_byte "", key: k, headers: {a: b}}]
    - {begin: [*shop], as: tx}
    - {app.publish_batch: [t, [x, y]], with: {tx: $tx}, gives: !count 2}
    - commit: [$tx]
    - app.outbox_stats: []
      eventually: true
      gives: {depth: 0, oldest_age: null, set_aside: 0, reasons: []}
    - {app.outbox_metrics: [], gives: !contains "ackline_outbox_depth 0"}
    - {app.stats: [t, s], eventually: true, gives: {lag: 3}}

- name: an ack commits once, and is stale after that
  stores: [sqlite, postgres, redis]
  steps:
    - {database: [*shop], as: source}
    - {connect: [$url], with: {outbox: $source, inbox_retention: 3600s}, as: app}
    - app.subscribe: [t, s]
    - app.publish_batch: [t, [a, b, c]]
    - {app.lease_topic: [t, s], with: {visibility: 3600s}, as: leased, gives: !count 3}
    - {begin: [*shop], as: undone}
    - {leased.0.ack: [], with: {tx: $undone}, gives: true}
    - rollback: [$undone]
    - {begin: [*shop], as: tx}
    - {app.ack_message: [$leased.0], with: {tx: $tx}, gives: true}
    - {app.ack_messages: [[$leased.1, $leased.2]], with: {tx: $tx}, gives: [true, true]}
    - commit: [$tx]
    - {begin: [*shop], as: again}
    - {leased.0.ack: [], with: {tx: $again}, raises: stale}
    - rollback: [$again]
    - {app.stats: [t, s], eventually: true, gives: {lag: 0}}

- name: a transaction must be in the client's outbox
  stores: [sqlite]
  steps:
    - {begin: [!join [$folder, /other.db]], as: tx}
    - {client.publish: [t, a], with: {tx: $tx}, raises: unsupported, saying: outbox}
    - {client.outbox_stats: [], raises: unsupported}
    - {database: [*shop], as: source}
    - {connect: [$url], with: {outbox: $source}, as: app}
    - {app.publish: [t, a], with: {tx: $tx}, raises: invalid_argument, saying: outbox}
    - rollback: [$tx]
    - {connect: [$url], with: {outbox: $source, inbox_retention: 0s}, raises: invalid_argument}
