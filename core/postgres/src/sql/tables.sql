-- The stored layout. Times are microseconds since the Unix epoch.
--
-- These files name the default schema; schema.rs puts the chosen one in its place.

CREATE TABLE ackline.format (version integer NOT NULL);
INSERT INTO ackline.format VALUES (:format_version);

-- Random, so that no id comes back after a crash, a failover or a restore.
CREATE FUNCTION ackline.new_id() RETURNS bigint LANGUAGE sql AS $$
    SELECT uuid_hash_extended(gen_random_uuid(), 0)
$$;

-- The head is not stored: see topic_heads. So appending updates no row and leaves no dead one.
CREATE TABLE ackline.topics (
    name       text COLLATE "C" PRIMARY KEY,
    id         bigint NOT NULL DEFAULT ackline.new_id(),
    plain_from bigint NOT NULL,
    state      bytea NOT NULL
);

CREATE TABLE ackline.chunks (
    topic_id     bigint NOT NULL,
    first        bigint NOT NULL,
    last         bigint NOT NULL,
    published_at bigint NOT NULL,
    count        integer NOT NULL,
    body         bytea NOT NULL,
    PRIMARY KEY (topic_id, last)
) WITH (toast_tuple_target = 8160);

-- Every deleted chunk lies below plain_from.
CREATE VIEW ackline.topic_heads AS
SELECT t.name, t.id, t.plain_from, t.state, coalesce((
    SELECT c.last + 1 FROM ackline.chunks c
    WHERE c.topic_id = t.id AND c.last >= t.plain_from
    ORDER BY c.last DESC LIMIT 1
), t.plain_from) AS head
FROM ackline.topics t;

-- No run is due before runs_due, which spares most claims a look at the runs.
CREATE TABLE ackline.subscriptions (
    topic_id bigint NOT NULL,
    name     text COLLATE "C" NOT NULL,
    id       bigint NOT NULL DEFAULT ackline.new_id(),
    cursor   bigint NOT NULL,
    gate     bigint NOT NULL,
    runs_due bigint NOT NULL DEFAULT 0,
    state    bytea NOT NULL,
    PRIMARY KEY (topic_id, name)
) WITH (fillfactor = 50);

-- Offset first + i is unsettled while bit i of open, counting from the left, is set.
-- The names let an ack find its run without looking up the subscription.
CREATE TABLE ackline.runs (
    token           bigint NOT NULL,
    subscription_id bigint NOT NULL,
    first           bigint NOT NULL,
    due             bigint NOT NULL,
    open            varbit NOT NULL,
    holder          text NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    subscription    text COLLATE "C" NOT NULL,
    PRIMARY KEY (token, subscription_id)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);

-- The condition always holds. It keeps look-ups by token off this index, which looks just as good
-- to a plan that is made, and kept, while the table is empty.
CREATE INDEX runs_by_due ON ackline.runs (subscription_id, due) WHERE due >= 0;

-- The key-value pairs of every keyspace. `shelf` says which: 0 is a topic's own, and 1 (open) and
-- 2 (kept) are a subscription's.
CREATE TABLE ackline.cells (
    owner_id bigint NOT NULL,
    shelf    integer NOT NULL,
    key      bytea NOT NULL,
    value    bytea NOT NULL,
    PRIMARY KEY (owner_id, shelf, key)
) WITH (
    fillfactor = 70, toast_tuple_target = 8160,
    autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false
);

-- Published messages that have no offset yet.
CREATE TABLE ackline.staged (
    turn      bigint GENERATED ALWAYS AS IDENTITY,
    staged_at bigint NOT NULL,
    topic     text COLLATE "C" NOT NULL,
    record    bytea NOT NULL,
    PRIMARY KEY (topic, turn)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);

-- Acks from applications' transactions that the rules have not applied yet.
CREATE TABLE ackline.acks (
    subscription_id bigint NOT NULL,
    token           bigint NOT NULL,
    position        bigint NOT NULL,
    PRIMARY KEY (subscription_id, token, position)
) WITH (vacuum_truncate = false);

-- About how many bytes of the log were deleted since a client last set out to vacuum. It is a
-- sequence because changing one makes nobody wait.
CREATE SEQUENCE ackline.freed_bytes MINVALUE 0;

-- Compressing would cost more than all the rest of a publish.
ALTER TABLE ackline.chunks ALTER body SET STORAGE EXTERNAL;
ALTER TABLE ackline.cells ALTER value SET STORAGE EXTERNAL;
ALTER TABLE ackline.staged ALTER record SET STORAGE EXTERNAL;
