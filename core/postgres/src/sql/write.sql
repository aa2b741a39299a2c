-- How a transaction of the rules writes. Rows are named, not numbered, because the same batch of
-- calls may create them.

CREATE FUNCTION ackline.topic_id(_topic text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT t.id FROM ackline.topics t WHERE t.name = _topic);
END $$;

CREATE FUNCTION ackline.subscription_id(_topic text, _subscription text)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT s.id FROM ackline.subscriptions s
        WHERE s.topic_id = (SELECT t.id FROM ackline.topics t WHERE t.name = _topic) AND s.name = _subscription
    );
END $$;

-- For a call that finds its work already done, perhaps by a commit that did not wait for the disk.
-- Only a transaction that writes does wait, and a row lock is the least that it can write.
CREATE FUNCTION ackline.await_disk() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM ackline.format FOR KEY SHARE;
END $$;

CREATE FUNCTION ackline.put_topic(
    _topic text, _plain_from bigint, _state bytea,
    _head bigint, _now bigint, _counts integer[], _bodies bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ackline.topics AS t (name, plain_from, state) VALUES (_topic, _plain_from, _state)
    ON CONFLICT (name) DO UPDATE SET plain_from = _plain_from, state = _state
    WHERE (t.plain_from, t.state) <> (_plain_from, _state);
    PERFORM ackline.add_chunks(ackline.topic_id(_topic), _head, _now, _counts, _bodies);
END $$;

-- Whether the caller should vacuum, now that it has deleted this much more. A vacuum costs more
-- as the tables grow, so the amount that calls for one grows with them.
CREATE FUNCTION ackline.note_freed(_bytes bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _tally regclass;
    _is_due boolean := false;
BEGIN
    SELECT f.tableoid, f.last_value + _bytes INTO _tally, _bytes FROM ackline.freed_bytes f;
    IF _bytes >= 4 << 20 THEN
        SELECT _bytes >= sum(pg_total_relation_size(t)) / 8 INTO _is_due FROM unnest(ARRAY[
            (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(NULL::ackline.chunks)),
            (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(NULL::ackline.cells))
        ]) t;
    END IF;
    PERFORM setval(_tally, CASE WHEN _is_due THEN 0 ELSE _bytes END);
    RETURN _is_due;
END $$;

-- Answers as note_freed does.
CREATE FUNCTION ackline.trim_log(
    _topic text, _lasts bigint[], _counts integer[], _bodies bytea[], _deleted bigint[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _id CONSTANT bigint := ackline.topic_id(_topic);
    _row_overhead CONSTANT integer := 100;
    _last bigint;
    _size bigint;
    _freed bigint := 0;
BEGIN
    FOR _i IN 1..cardinality(_lasts) LOOP
        UPDATE ackline.chunks c SET count = _counts[_i], body = _bodies[_i]
        WHERE c.topic_id = _id AND c.last = _lasts[_i];
        _freed := _freed + _row_overhead + length(_bodies[_i]);
    END LOOP;
    FOREACH _last IN ARRAY _deleted LOOP
        DELETE FROM ackline.chunks c WHERE c.topic_id = _id AND c.last = _last
        RETURNING length(c.body) INTO _size;
        _freed := _freed + _row_overhead + coalesce(_size, 0);
    END LOOP;
    RETURN ackline.note_freed(_freed);
END $$;

CREATE FUNCTION ackline.change_cells(
    _topic text, _subscription text, _shelf integer, _deleted bytea[], _keys bytea[], _values bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _id CONSTANT bigint := CASE
        WHEN _shelf = 0 THEN ackline.topic_id(_topic)
        ELSE ackline.subscription_id(_topic, _subscription)
    END;
    _key bytea;
BEGIN
    FOREACH _key IN ARRAY _deleted LOOP
        DELETE FROM ackline.cells c WHERE c.owner_id = _id AND c.shelf = _shelf AND c.key = _key;
    END LOOP;
    INSERT INTO ackline.cells (owner_id, shelf, key, value)
    SELECT _id, _shelf, * FROM unnest(_keys, _values)
    ON CONFLICT (owner_id, shelf, key) DO UPDATE SET value = excluded.value;
END $$;

CREATE FUNCTION ackline.put_subscription(
    _topic text, _subscription text, _cursor bigint, _gate bigint, _state bytea
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ackline.subscriptions (topic_id, name, cursor, gate, state)
    VALUES (ackline.topic_id(_topic), _subscription, _cursor, _gate, _state)
    ON CONFLICT (topic_id, name) DO UPDATE SET cursor = _cursor, gate = _gate, state = _state;
END $$;

CREATE FUNCTION ackline.change_runs(
    _topic text, _subscription text, _deleted bigint[],
    _tokens bigint[], _firsts bigint[], _opens text[], _dues bigint[], _holders text[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _id CONSTANT bigint := ackline.subscription_id(_topic, _subscription);
    _token bigint;
BEGIN
    FOREACH _token IN ARRAY _deleted LOOP
        DELETE FROM ackline.runs r WHERE r.token = _token AND r.subscription_id = _id;
    END LOOP;
    INSERT INTO ackline.runs (subscription_id, topic, subscription, token, first, open, due, holder)
    SELECT _id, _topic, _subscription, * FROM unnest(_tokens, _firsts, _opens::varbit[], _dues, _holders)
    ON CONFLICT (token, subscription_id) DO UPDATE
    SET first = excluded.first, open = excluded.open, due = excluded.due, holder = excluded.holder;
    UPDATE ackline.subscriptions s SET runs_due = (SELECT min(due) FROM unnest(_dues) due)
    WHERE s.topic_id = (SELECT t.id FROM ackline.topics t WHERE t.name = _topic) AND s.name = _subscription
        AND s.runs_due > ANY (_dues);
END $$;

CREATE FUNCTION ackline.forget_acks(_id bigint, _tokens bigint[], _offsets bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    FOR _i IN 1..cardinality(_tokens) LOOP
        DELETE FROM ackline.acks a
        WHERE a.subscription_id = _id AND a.token = _tokens[_i] AND a.position = _offsets[_i];
    END LOOP;
END $$;

CREATE FUNCTION ackline.reset_subscription(_topic text, _subscription text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _id CONSTANT bigint := ackline.subscription_id(_topic, _subscription);
BEGIN
    DELETE FROM ackline.runs r WHERE r.subscription_id = _id AND r.due >= 0;
    DELETE FROM ackline.cells c WHERE c.owner_id = _id AND c.shelf = 1;
END $$;

CREATE FUNCTION ackline.delete_subscription(_topic text, _subscription text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _topic_id CONSTANT bigint := ackline.topic_id(_topic);
    _id CONSTANT bigint := ackline.subscription_id(_topic, _subscription);
BEGIN
    DELETE FROM ackline.runs r WHERE r.subscription_id = _id AND r.due >= 0;
    DELETE FROM ackline.cells c WHERE c.owner_id = _id;
    DELETE FROM ackline.subscriptions s WHERE s.topic_id = _topic_id AND s.name = _subscription;
    -- With its acks go any that were committed after their own subscription was deleted.
    DELETE FROM ackline.acks WHERE ctid = ANY (ARRAY(
        SELECT a.ctid FROM ackline.acks a
        WHERE a.subscription_id NOT IN (SELECT s.id FROM ackline.subscriptions s)
        FOR UPDATE SKIP LOCKED
    ));
END $$;

CREATE FUNCTION ackline.delete_topic(_topic text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _id CONSTANT bigint := ackline.topic_id(_topic);
BEGIN
    PERFORM ackline.delete_subscription(_topic, name) FROM ackline.subscription_names(_topic) name;
    DELETE FROM ackline.chunks c WHERE c.topic_id = _id;
    DELETE FROM ackline.cells c WHERE c.owner_id = _id;
    DELETE FROM ackline.topics t WHERE t.name = _topic;
END $$;
