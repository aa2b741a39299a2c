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

-- A chunk has one time, so staged messages share one only if they are this close.
CREATE FUNCTION ackline.chunk_span() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 10000::bigint
$$;

-- Moves the oldest staged messages into the log, creating the topic if need be, and says whether
-- it stopped early. The caller holds the log lock.
CREATE FUNCTION ackline.move_staged(_topic text, _now bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _step_messages CONSTANT integer := 4096;
    _step_bytes    CONSTANT integer := 32 << 20;
    _topic_id bigint;
    _head bigint;
    _row record;
    _moved tid[] := '{}';
    _bytes bigint := 0;
    _body bytea := '';
    _count integer := 0;
    _began bigint;
    _at bigint;
BEGIN
    FOR _row IN
        SELECT s.ctid, s.staged_at, s.record FROM ackline.staged s
        WHERE s.topic = _topic ORDER BY s.turn LIMIT _step_messages
    LOOP
        IF _topic_id IS NULL THEN
            INSERT INTO ackline.topics (name, plain_from, state) VALUES (_topic, 0, '')
            ON CONFLICT DO NOTHING;
            SELECT t.id, t.head INTO _topic_id, _head FROM ackline.topic_heads t WHERE t.name = _topic;
            SELECT c.published_at INTO _at FROM ackline.chunks c
            WHERE c.topic_id = _topic_id AND c.last < _head ORDER BY c.last DESC LIMIT 1;
        ELSIF _count = 128
            OR length(_body) + 5 + length(_row.record) > 65536
            OR _row.staged_at > _began + ackline.chunk_span()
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
        _moved := array_append(_moved, _row.ctid);
        _bytes := _bytes + length(_row.record);
        EXIT WHEN _bytes >= _step_bytes;
    END LOOP;
    IF _count > 0 THEN
        PERFORM ackline.add_chunks(_topic_id, _head, _at, ARRAY[_count], ARRAY[_body]);
        DELETE FROM ackline.staged s WHERE s.ctid = ANY (_moved);
    END IF;
    RETURN cardinality(_moved) = _step_messages OR _bytes >= _step_bytes;
END $$;

-- One step of move_staged, as a transaction of its own.
CREATE FUNCTION ackline.promote(_durable boolean, _timeout_ms integer, _clock bigint, _topic text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ackline.enter(_durable, _timeout_ms), ackline.hold(ackline.lock_key('log', _topic));
    RETURN ackline.move_staged(_topic, coalesce(_clock, ackline.clock()));
END $$;

-- Answers 'done', 'no topic', or 'staged' if it appended nothing because many staged messages
-- must go first.
CREATE FUNCTION ackline.append_chunks(
    _durable boolean, _timeout_ms integer, _clock bigint, _topic text, _counts integer[], _bodies bytea[]
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _topic_id bigint;
    _head bigint;
    _behind_staged boolean;
BEGIN
    PERFORM ackline.enter(_durable, _timeout_ms), ackline.hold(ackline.lock_key('log', _topic));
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

-- Whether the staged messages have had the time to fill a chunk.
CREATE FUNCTION ackline.has_staged_for_long(_topic text, _clock bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(_clock, ackline.clock()) - ackline.chunk_span() > (
        SELECT s.staged_at FROM ackline.staged s WHERE s.topic = _topic ORDER BY s.turn LIMIT 1
    ) IS NOT false;
END $$;

-- append_chunks for one chunk, usually in one statement.
--
-- Publishers that queue for the log each wait for the disk in turn, while those that stage share
-- one wait. So a small message is staged if the log is busy, or was a moment ago.
CREATE FUNCTION ackline.append(
    _durable boolean, _timeout_ms integer, _clock bigint, _topic text, _count integer, _body bytea
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _is_small CONSTANT boolean := _count = 1 AND length(_body) <= 4096;
    _has_log CONSTANT boolean := ackline.enter(_durable, _timeout_ms) AND CASE
        WHEN _is_small THEN pg_try_advisory_xact_lock(ackline.lock_key('log', _topic))
        ELSE ackline.hold(ackline.lock_key('log', _topic))
    END;
BEGIN
    IF _has_log THEN
        -- OFFSET keeps the head from being looked up twice.
        INSERT INTO ackline.chunks (topic_id, first, last, published_at, count, body)
        SELECT t.id, t.head, t.head + _count - 1, coalesce(_clock, ackline.clock()), _count, _body
        FROM (SELECT id, head FROM ackline.topic_heads WHERE name = _topic OFFSET 0) t
        WHERE NOT EXISTS (SELECT FROM ackline.staged s WHERE s.topic = _topic);
        IF FOUND AND ackline.ring(_topic) THEN
            RETURN 'done';
        END IF;
    END IF;
    IF _is_small AND NOT (_has_log AND ackline.has_staged_for_long(_topic, _clock)) THEN
        INSERT INTO ackline.staged (staged_at, topic, record)
        SELECT coalesce(_clock, ackline.clock()), t.name, substr(_body, 6)
        FROM ackline.topics t WHERE t.name = _topic;
        RETURN CASE WHEN FOUND AND ackline.ring(_topic) THEN 'done' ELSE 'no topic' END;
    END IF;
    RETURN ackline.append_chunks(_durable, _timeout_ms, _clock, _topic, ARRAY[_count], ARRAY[_body]);
END $$;
