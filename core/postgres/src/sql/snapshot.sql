-- All that the rules usually read of a topic and a subscription, at one moment and as one value.
-- snapshot.rs reads it. A part that is missing ends it.

CREATE FUNCTION ackline.sized(bytes bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(int4send(length(bytes)) || bytes, int4send(0))
$$;

CREATE FUNCTION ackline.packed_run(r ackline.runs) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT int8send(r.token) || int8send(r.first) || varbit_send(r.open) || int8send(r.due)
        || ackline.sized(convert_to(r.holder, 'UTF8')) || ackline.sized(r.state)
$$;

CREATE FUNCTION ackline.snapshot(_clock bigint, _topic text, _subscription text, _most_runs integer)
RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    _pins CONSTANT bigint[] := CASE WHEN _subscription IS NOT NULL THEN ackline.pins(_topic, _subscription) END;
    _is_staged boolean;
    _topic_row bytea;
    _row bytea;
    _pinned bytea;
    _acks bytea;
    _notes bytea;
    _runs bytea;
    _open bytea;
BEGIN
    SELECT
        EXISTS (SELECT FROM ackline.staged g WHERE g.topic = _topic),
        int8send(t.id) || int8send(t.head) || int8send(t.plain_from) || int8send(t.delayed_end)
            || int8send(t.delayed_until) || int8send(t.priority_end) || int8send(t.dedup_window)
            || boolsend(t.has_max_age) || ackline.sized(t.state),
        int8send(s.id) || int8send(s.open_id) || int8send(s.stamp) || int8send(s.cursor) || int8send(s.gate)
            || ackline.sized(s.state),
        CASE WHEN _pins <> '{}' THEN (SELECT string_agg(int8send(pin), '') FROM unnest(_pins) pin) END,
        (SELECT string_agg(int8send(a.token) || int8send(a.position), '') FROM ackline.acks a WHERE a.subscription_id = s.id),
        (
            SELECT string_agg(
                int8send(n.token) || int8send(n.first) || varbit_send(n.open) || int8send(n.id) || int8send(n.at)
                    || ackline.sized(n.body), ''
            ) FROM ackline.notes n WHERE n.subscription_id = s.id AND n.id >= s.notes_from
        ),
        (SELECT string_agg(ackline.packed_run(r), '') FROM ackline.runs_from(s.id, s.earliest_due, _most_runs) r),
        CASE WHEN (SELECT k.is_small FROM ackline.open_keyspace(s.open_id) k) THEN (
            SELECT coalesce(string_agg(ackline.sized(p.key) || ackline.sized(p.value), ''), '')
            FROM ackline.pairs p WHERE p.owner_id = s.open_id AND p.keyspace = 1
        ) END
    INTO _is_staged, _topic_row, _row, _pinned, _acks, _notes, _runs, _open
    FROM (SELECT) one
    LEFT JOIN (SELECT * FROM ackline.topic_heads WHERE name = _topic OFFSET 0) t ON true
    LEFT JOIN LATERAL ackline.find_subscription(t.id, _subscription) s ON true;

    RETURN int8send(coalesce(_clock, ackline.clock())) || boolsend(_is_staged) || coalesce(_topic_row, '') || coalesce(
        _row || ackline.sized(_pinned) || ackline.sized(_acks) || ackline.sized(_notes) || ackline.sized(_runs)
            || boolsend(_open IS NOT NULL) || coalesce(_open, ''),
        ''
    );
END $$;

-- A snapshot as a transaction of its own, which takes no lock.
CREATE FUNCTION ackline.inspect(
    _format integer, _durable boolean, _timeout_ms integer,
    _clock bigint, _topic text, _subscription text, _most_runs integer
) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ackline.enter(_format, _durable, _timeout_ms);
    RETURN ackline.snapshot(_clock, _topic, _subscription, _most_runs);
END $$;

-- Takes the locks of a lease, and says whether a snapshot still holds.
CREATE FUNCTION ackline.confirm(
    _format integer, _durable boolean, _timeout_ms integer, _topic text, _subscription text,
    _id bigint, _stamp bigint,
    _acks integer,  -- how many it had from applications; null if its locks were kept, so that none came since
    _notes integer,  -- how many it had; null if settling calls do not matter
    _tokens bigint[], _counts bigint[]  -- runs that must still have that many members
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _notes_from bigint;
BEGIN
    IF ackline.enter(_format, _durable, _timeout_ms) AND ackline.lock_for_lease(_topic, _subscription, false)
        AND _acks IS NOT NULL AND ackline.is_held(ackline.lock_key('pins', _topic, _subscription))
    THEN
        RETURN false;
    END IF;
    SELECT s.notes_from INTO _notes_from FROM ackline.topics t, ackline.find_subscription(t.id, _subscription) s
    WHERE t.name = _topic AND s.id = _id AND s.stamp = _stamp
        AND (_acks IS NULL OR _acks = (SELECT count(*) FROM ackline.acks a WHERE a.subscription_id = _id));
    IF NOT FOUND OR _notes IS NULL THEN
        RETURN FOUND;
    END IF;
    FOR _i IN 1..cardinality(_tokens) LOOP
        PERFORM FROM ackline.runs r
        WHERE r.token = _tokens[_i] AND r.subscription_id = _id AND bit_count(r.open) = _counts[_i] FOR UPDATE;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN _notes = (SELECT count(*) FROM ackline.notes n WHERE n.subscription_id = _id AND n.id >= _notes_from);
END $$;
