-- Every table gets a new name. A client of format 1 checks the format only when it connects, so
-- this is what makes all its statements fail. A rename copies no rows.
ALTER TABLE chunks RENAME TO chunk;
ALTER TABLE subscriptions RENAME TO subscription;
ALTER TABLE runs RENAME TO run;
ALTER TABLE open_cells RENAME TO open_pair;
ALTER TABLE kept_cells RENAME TO kept_pair;

ALTER TABLE run ADD COLUMN state BLOB NOT NULL DEFAULT x'';

CREATE TABLE format (
    newest INTEGER NOT NULL -- user_version has the oldest format that may write
);
INSERT INTO format VALUES (2);

CREATE TABLE topic (
    name TEXT PRIMARY KEY,
    slot INTEGER NOT NULL UNIQUE,
    plain_from INTEGER NOT NULL,
    state BLOB NOT NULL,
    dedup_window INTEGER NOT NULL,
    has_max_age INTEGER NOT NULL,
    delayed_end INTEGER NOT NULL DEFAULT 0,
    delayed_until INTEGER NOT NULL DEFAULT 0,
    priority_end INTEGER NOT NULL DEFAULT 0,
    dedup_generation INTEGER NOT NULL DEFAULT 0,
    dedup_generation_began INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TABLE topic_pair (
    owner INTEGER NOT NULL, -- topic.slot
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
CREATE TABLE dedup_id (
    topic INTEGER NOT NULL, -- topic.slot
    generation INTEGER NOT NULL, -- 0 or 1
    key BLOB NOT NULL,
    message BLOB NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (topic, generation, key)
) WITHOUT ROWID;
CREATE TABLE note (
    subscription INTEGER NOT NULL,
    id INTEGER NOT NULL,
    at INTEGER NOT NULL,
    token INTEGER NOT NULL,
    first INTEGER NOT NULL,
    open BLOB NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (subscription, id)
) WITHOUT ROWID;
