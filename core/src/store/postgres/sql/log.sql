-- Adding to a topic's log. Offsets are given out under the log lock, which is held through the
-- commit, so they become visible in order.

CREATE FUNCTION ackline.add_chunks(
    _topic_id bigint, _head bigint, _now bigint, _counts integer[], _bodies bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _body bytea;
    _i integer := 0;
BEGIN
    FOREACH _body IN ARRAY _bodies LOOP
        _i := _i + 1;
        INSERT INTO ackline.chunks (topic_id, first, last, published_at, count, body)
        VALUES (_topic_id, _head, _head + _counts[_i] - 1, _now, _counts[_i], _body);
        _head := _head + _counts[_i];
    END LOOP;
END $$;

-- Moves the oldest staged messages into the log, creating the topic if need be, and says whether
-- it stopped early. The caller holds the log lock.
CREATE FUNCTION ackline.move_staged(_topic text, _now bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _step_messages CONSTANT integer := 4096;
    _step_bytes    CONSTANT integer := 32 << 20;
    -- A chunk has one time, so only messages this close share one.
    _chunk_span    CONSTANT bigint := 10000;
    _topic_id bigint;
    _head bigint;
    _row record;
    _moved integer := 0;
    _bytes bigint := 0;
    _body bytea := '';
    _count integer := 0;
    _began bigint;
    _at bigint;
BEGIN
    FOR _row IN
        SELECT s.turn, s.staged_at, s.record FROM ackline.staged s
        WHERE s.topic = _topic ORDER BY s.turn LIMIT _step_messages
    LOOP
        IF _moved = 0 THEN
            INSERT INTO ackline.topics (name, plain_from, state) VALUES (_topic, 0, '')
            ON CONFLICT DO NOTHING;
            SELECT t.id, t.head INTO _topic_id, _head FROM ackline.topic_heads t WHERE t.name = _topic;
            SELECT c.published_at INTO _at FROM ackline.chunks c
            WHERE c.topic_id = _topic_id AND c.last < _head ORDER BY c.last DESC LIMIT 1;
        ELSIF _count = 128
            OR length(_body) + 5 + length(_row.record) > 65536
            OR _row.staged_at > _began + _chunk_span
        THEN
            PERFORM ackline.add_chunks(_topic_id, _head, _at, ARRAY[_count], ARRAY[_body]);
            _head := _head + _count;
            _count := 0;
            _body := '';
        END IF;
        IF _count = 0 THEN
            _began := _row.staged_at;
        END IF;
        -- Times never go back along the log.
        _at := greatest(_at, least(_row.staged_at, _now));
        _body := _body || (substr(int2send(_count::smallint), 2) || int4send(length(_row.record)) || _row.record);
        _count := _count + 1;
        _moved := _moved + 1;
        _bytes := _bytes + length(_row.record);
        DELETE FROM ackline.staged s WHERE s.topic = _topic AND s.turn = _row.turn;
        EXIT WHEN _bytes >= _step_bytes;
    END LOOP;
    IF _count > 0 THEN
        PERFORM ackline.add_chunks(_topic_id, _head, _at, ARRAY[_count], ARRAY[_body]);
    END IF;
    RETURN _moved = _step_messages OR _bytes >= _step_bytes;
END $$;

-- One step of move_staged, as a transaction of its own.
CREATE FUNCTION ackline.promote(_durable boolean, _timeout_ms integer, _clock bigint, _topic text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ackline.configure(_durable, _timeout_ms), pg_advisory_xact_lock(ackline.lock_key('log', _topic));
    RETURN ackline.move_staged(_topic, coalesce(_clock, ackline.clock()));
END $$;

-- Answers 'done', 'no topic', or 'staged' if it appended nothing because many staged messages
-- must go first.
CREATE FUNCTION ackline.append(
    _durable boolean, _timeout_ms integer, _clock bigint, _topic text, _counts integer[], _bodies bytea[]
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _log CONSTANT bigint := ackline.lock_key('log', _topic);
    _topic_id bigint;
    _head bigint;
    _behind_staged boolean;
BEGIN
    PERFORM ackline.configure(_durable, _timeout_ms);
    IF NOT pg_try_advisory_xact_lock(_log) THEN
        -- Publishers that queue for the lock each wait for the disk in turn. Those that stage
        -- share one wait, and the next holder of the lock moves their messages.
        IF _counts = '{1}' AND length(_bodies[1]) <= 4096 THEN
            INSERT INTO ackline.staged (staged_at, topic, record)
            SELECT coalesce(_clock, ackline.clock()), t.name, substr(_bodies[1], 6)
            FROM ackline.topics t WHERE t.name = _topic;
            IF NOT FOUND THEN
                RETURN 'no topic';
            END IF;
            PERFORM ackline.ring(_topic);
            RETURN 'done';
        END IF;
        PERFORM pg_advisory_xact_lock(_log);
    END IF;

    IF cardinality(_counts) = 1 THEN
        -- The usual case, in one statement. LIMIT keeps the head from being looked up twice.
        INSERT INTO ackline.chunks (topic_id, first, last, published_at, count, body)
        SELECT t.id, t.head, t.head + _counts[1] - 1, coalesce(_clock, ackline.clock()), _counts[1], _bodies[1]
        FROM (SELECT id, head FROM ackline.topic_heads WHERE name = _topic LIMIT 1) t
        WHERE NOT EXISTS (SELECT FROM ackline.staged s WHERE s.topic = _topic);
        IF FOUND THEN
            PERFORM ackline.ring(_topic);
            RETURN 'done';
        END IF;
    END IF;

    SELECT t.id, t.head, EXISTS (SELECT FROM ackline.staged s WHERE s.topic = _topic)
    INTO _topic_id, _head, _behind_staged FROM ackline.topic_heads t WHERE t.name = _topic;
    IF NOT FOUND THEN
        RETURN 'no topic';
    END IF;
    IF _behind_staged THEN
        IF ackline.move_staged(_topic, coalesce(_clock, ackline.clock())) THEN
            RETURN 'staged';
        END IF;
        SELECT t.head INTO _head FROM ackline.topic_heads t WHERE t.name = _topic;
    END IF;
    PERFORM ackline.add_chunks(_topic_id, _head, coalesce(_clock, ackline.clock()), _counts, _bodies),
        ackline.ring(_topic);
    RETURN 'done';
END $$;
