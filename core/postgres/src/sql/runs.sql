-- Leasing and acking plain messages, in one call each.

-- The body, or null if this is the chunk that the caller has: its topic_id, last and published_at.
CREATE FUNCTION ackline.unless_cached(
    cached bigint[], topic_id bigint, last bigint, published_at bigint, body bytea
) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN last = cached[2] AND topic_id = cached[1] AND published_at = cached[3] THEN NULL ELSE body END
$$;

-- Leases the next plain messages as one run. Its outcome is one of:
--
--   run      one row for each chunk of the new run, which begins at the offset `start`
--   nothing  the cursor is at the head, and nothing falls due before `next_due`
--   staged   the client must first give offsets to staged messages, and then claim again
--   rules    the client must run the delivery rules instead
--
-- It has four steps.
--
--   1. Take three locks in order, and then read the time. Each call in the first condition waits
--      for its lock and is always true; locks.sql says why they are joined with AND.
--   2. Try the usual case in one query: nothing is due, and a single chunk fills the lease.
--   3. Otherwise decide the outcome, and for a run collect its chunks.
--   4. Move the cursor past the run, and store the run with every member open.
--
-- _row and _id identify the subscription's row, none of its runs is due before _runs_due, and _end
-- is the offset after the new run's last. Each OFFSET 0 keeps the planner from merging a subquery
-- into the join, so that it stays one index look-up.
--
-- The body of every function, comments included, is part of the stored format.
CREATE FUNCTION ackline.claim(
    _durable boolean,      -- whether the commit waits for the disk
    _timeout_ms integer,   -- for locks; null if the session's own setting will do
    _clock bigint,         -- a test's time; null for the server's
    _topic text,
    _subscription text,
    _limit integer,        -- the most messages to lease
    _max_bytes bigint,     -- the run ends with the chunk that brings it to this size
    _visibility bigint,    -- in microseconds
    _token bigint,
    _holder text,
    _mind_staged boolean,  -- whether staged messages stop the claim
    _has bigint[]          -- the chunk that the client has cached, as unless_cached takes it
) RETURNS TABLE (
    first bigint, last bigint, count integer, published_at bigint, body bytea,
    outcome text, now bigint, next_due bigint, start bigint, topic_id bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _row tid;
    _id bigint;
    _runs_due bigint;
    _head bigint;
    _end bigint;
    _bytes bigint := 0;
BEGIN
    now := CASE WHEN ackline.enter(_durable, _timeout_ms)
        AND ackline.share(ackline.lock_key('topic', _topic))
        AND ackline.share(ackline.lock_key('subscription', _topic, _subscription))
        AND ackline.hold(ackline.lock_key('cursor', _topic, _subscription))
    THEN coalesce(_clock, ackline.clock()) END;

    -- The short way: nothing is due, and one chunk fills the lease. It must not pass over staged
    -- messages, or it could take what another lease has just moved, and leave that one empty.
    -- The long way is still taken every 4,096 offsets, so that applications' acks do not pile up.
    SELECT 'run', t.id, s.ctid, s.id, s.runs_due, s.cursor, s.cursor + _limit,
        c.first, c.last, c.count, c.published_at, ackline.unless_cached(_has, t.id, c.last, c.published_at, c.body)
    INTO outcome, topic_id, _row, _id, _runs_due, start, _end, first, last, count, published_at, body
    FROM ackline.topics t, LATERAL (
        SELECT s.ctid, s.id, s.runs_due, s.cursor FROM ackline.subscriptions s
        WHERE s.topic_id = t.id AND s.name = _subscription AND s.cursor >= t.plain_from
            AND least(s.gate, s.runs_due) > now AND s.cursor % 4096 + _limit < 4096
        OFFSET 0
    ) s, LATERAL (
        SELECT c.first, c.last, c.count, c.published_at, c.body FROM ackline.chunks c
        WHERE c.topic_id = t.id AND c.last >= s.cursor + _limit - 1 ORDER BY c.last LIMIT 1
    ) c
    WHERE t.name = _topic AND c.first <= s.cursor
        AND NOT (_mind_staged AND EXISTS (SELECT FROM ackline.staged g WHERE g.topic = _topic));

    IF FOUND THEN
        RETURN NEXT;
    ELSE
        SELECT t.id, t.head, s.ctid, s.id, s.runs_due, s.cursor, least(s.gate, s.runs_due), CASE
            WHEN least(s.gate, s.runs_due) <= now OR s.cursor < t.plain_from OR s.acked THEN 'rules'
            WHEN _mind_staged AND EXISTS (SELECT FROM ackline.staged g WHERE g.topic = _topic) THEN 'staged'
            WHEN s.cursor >= t.head THEN 'nothing'
            ELSE 'run'
        END
        INTO topic_id, _head, _row, _id, _runs_due, start, next_due, outcome
        FROM (SELECT id, head, plain_from FROM ackline.topic_heads WHERE name = _topic OFFSET 0) t, LATERAL (
            SELECT s.ctid, s.id, s.cursor, s.gate, (
                SELECT r.due FROM ackline.runs r
                WHERE r.subscription_id = s.id AND r.due >= 0 ORDER BY r.due LIMIT 1
            ) AS runs_due, EXISTS (SELECT FROM ackline.acks a WHERE a.subscription_id = s.id) AS acked
            FROM ackline.subscriptions s WHERE s.topic_id = t.id AND s.name = _subscription OFFSET 0
        ) s;
        outcome := coalesce(outcome, 'rules');
        IF outcome <> 'run' THEN
            RETURN NEXT;
            RETURN;
        END IF;

        _end := least(start + _limit, _head);
        FOR first, last, count, published_at, body IN
            SELECT c.first, c.last, c.count, c.published_at, c.body FROM ackline.chunks c
            WHERE c.topic_id = claim.topic_id AND c.last >= start AND c.last < _head
            ORDER BY c.last LIMIT _end - start
        LOOP
            _bytes := _bytes + length(body);
            body := ackline.unless_cached(_has, topic_id, last, published_at, body);
            RETURN NEXT;
            EXIT WHEN last + 1 >= _end OR _bytes >= _max_bytes;
        END LOOP;
        IF NOT FOUND THEN
            RAISE data_corrupted USING MESSAGE = 'messages are missing from the log';
        END IF;
        _end := least(_end, last + 1);
    END IF;

    WITH moved AS (
        UPDATE ackline.subscriptions s SET cursor = _end, runs_due = least(_runs_due, now + _visibility)
        WHERE s.ctid = _row
    )
    INSERT INTO ackline.runs (token, subscription_id, first, due, open, holder, topic, subscription)
    VALUES (
        _token, _id, start, now + _visibility, repeat('1', (_end - start)::integer)::varbit,
        _holder, _topic, _subscription
    );
END $$;

-- Each mask is a text of 0 and 1 that picks offsets from its start on. Each answer is a text of
-- the same kind, perhaps shorter, that picks those now cleared. Tokens ascend, so that two calls
-- lock their runs in the same order.
CREATE FUNCTION ackline.clear_masks(
    _durable boolean, _timeout_ms integer, _topic text, _subscription text,
    _tokens bigint[], _starts bigint[], _masks text[]
) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    _answers text[] := array_fill(''::text, ARRAY[cardinality(_tokens)]);
    _pins bigint[];
    _id bigint;
    _acked boolean;
    _first bigint;
    _open varbit;
    _skip bigint;
    _part varbit;
    _mask varbit;
    _taken bigint;
BEGIN
    PERFORM ackline.enter(_durable, _timeout_ms),
        ackline.share(ackline.lock_key('topic', _topic)),
        ackline.share(ackline.lock_key('subscription', _topic, _subscription));
    _pins := ackline.pins(_topic, _subscription);
    SELECT s.id, EXISTS (SELECT FROM ackline.acks a WHERE a.subscription_id = s.id) INTO _id, _acked
    FROM ackline.subscriptions s
    WHERE s.topic_id = (SELECT t.id FROM ackline.topics t WHERE t.name = _topic) AND s.name = _subscription;

    FOR _i IN 1..cardinality(_tokens) LOOP
        IF length(_masks[_i]) > 1 AND NOT _acked AND _pins = '{}' THEN
            -- Most batches are exactly one run.
            DELETE FROM ackline.runs r
            WHERE r.token = _tokens[_i] AND r.subscription_id = _id
                AND r.first = _starts[_i] AND r.open = _masks[_i]::varbit;
            IF FOUND THEN
                _answers[_i] := _masks[_i];
                CONTINUE;
            END IF;
        END IF;

        SELECT r.first, r.open INTO _first, _open FROM ackline.runs r
        WHERE r.token = _tokens[_i] AND r.subscription_id = _id FOR UPDATE;
        _skip := _starts[_i] - _first;
        CONTINUE WHEN NOT FOUND OR _skip < 0 OR _skip >= length(_open);
        _part := substring(_open FROM _skip::integer + 1 FOR length(_masks[_i]));
        _mask := _part & left(_masks[_i], length(_part))::varbit;

        IF _acked OR _pins <> '{}' THEN
            FOR _taken IN
                SELECT pin # _tokens[_i] FROM unnest(_pins) pin
                UNION ALL
                SELECT a.position FROM ackline.acks a WHERE a.subscription_id = _id AND a.token = _tokens[_i]
            LOOP
                CONTINUE WHEN _taken < _starts[_i] OR _taken >= _starts[_i] + length(_mask);
                _mask := set_bit(_mask, (_taken - _starts[_i])::integer, 0);
            END LOOP;
        END IF;

        _open := overlay(_open PLACING _part # _mask FROM _skip::integer + 1);
        IF bit_count(_open) = 0 THEN
            DELETE FROM ackline.runs r WHERE r.token = _tokens[_i] AND r.subscription_id = _id;
        ELSIF bit_count(_mask) > 0 THEN
            UPDATE ackline.runs r SET open = _open WHERE r.token = _tokens[_i] AND r.subscription_id = _id;
        END IF;
        _answers[_i] := _mask::text;
    END LOOP;
    RETURN _answers;
END $$;

-- clear_masks for one mask, usually in one statement.
CREATE FUNCTION ackline.clear(
    _durable boolean, _timeout_ms integer, _topic text, _subscription text,
    _token bigint, _start bigint, _mask text
) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF ackline.enter(_durable, _timeout_ms)
        AND ackline.share(ackline.lock_key('topic', _topic))
        AND ackline.share(ackline.lock_key('subscription', _topic, _subscription))
        AND NOT ackline.is_held(ackline.lock_key('pins', _topic, _subscription))
    THEN
        IF _mask = '1' THEN
            -- One member, and not the last.
            UPDATE ackline.runs r SET open = set_bit(r.open, (_start - r.first)::integer, 0)
            WHERE r.token = _token AND r.topic = _topic AND r.subscription = _subscription AND CASE
                WHEN bit_count(r.open) > 1 AND _start - r.first BETWEEN 0 AND length(r.open) - 1
                THEN get_bit(r.open, (_start - r.first)::integer) = 1 AND NOT EXISTS (
                    SELECT FROM ackline.acks a WHERE a.subscription_id = r.subscription_id OFFSET 0
                )
            END;
            IF FOUND THEN
                RETURN _mask;
            END IF;
        END IF;
        -- The whole run.
        DELETE FROM ackline.runs r
        WHERE r.token = _token AND r.topic = _topic AND r.subscription = _subscription
            AND r.first = _start AND r.open = _mask::varbit
            AND NOT EXISTS (SELECT FROM ackline.acks a WHERE a.subscription_id = r.subscription_id OFFSET 0);
        IF FOUND THEN
            RETURN _mask;
        END IF;
    END IF;
    RETURN (ackline.clear_masks(
        _durable, _timeout_ms, _topic, _subscription, ARRAY[_token], ARRAY[_start], ARRAY[_mask]
    ))[1];
END $$;
