-- A table without rowids saves a page per write, but SQLite loads its rows whole to compare their
-- keys. So the two tables that hold payloads keep their rowids.
CREATE TABLE topics (
    name TEXT PRIMARY KEY,
    slot INTEGER NOT NULL UNIQUE,
    plain_from INTEGER NOT NULL,
    state BLOB NOT NULL
) WITHOUT ROWID;
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, -- topics.slot << 46 | last offset
    first INTEGER NOT NULL,
    count INTEGER NOT NULL,
    published_at INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE TABLE subscriptions (
    topic INTEGER NOT NULL, -- topics.slot
    name TEXT NOT NULL,
    id INTEGER NOT NULL UNIQUE,
    cursor INTEGER NOT NULL,
    gate INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (topic, name)
) WITHOUT ROWID;
CREATE TABLE runs (
    subscription INTEGER NOT NULL,
    token INTEGER NOT NULL,
    first INTEGER NOT NULL,
    due INTEGER NOT NULL,
    holder TEXT NOT NULL,
    open BLOB NOT NULL,
    PRIMARY KEY (subscription, token)
) WITHOUT ROWID;
CREATE INDEX runs_by_due ON runs (subscription, due);
CREATE TABLE topic_cells (
    owner INTEGER NOT NULL, -- topics.slot
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
CREATE TABLE open_cells (
    owner INTEGER NOT NULL, -- subscriptions.id
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
CREATE TABLE kept_cells (
    owner INTEGER NOT NULL, -- subscriptions.id
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (owner, key)
);
