-- Leasing and acking plain messages, in one call each.

-- Answers with one row whose outcome is 'rules', 'staged' or 'nothing', or with one 'run' row for
-- each chunk of the new run. The body of the chunk that the caller says it has is left out.
CREATE FUNCTION ackline.claim(
    _durable boolean, _timeout_ms integer, _clock bigint, _topic text, _subscription text,
    _limit integer, _max_bytes bigint, _visibility bigint, _token bigint, _holder text,
    _mind_staged boolean, _has bigint[]
) RETURNS TABLE (
    first bigint, last bigint, count integer, published_at bigint, body bytea,
    outcome text, now bigint, next_due bigint, start bigint, topic_id bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _found record;
    _end bigint;
    _bytes bigint := 0;
BEGIN
    PERFORM ackline.configure(_durable, _timeout_ms),
        pg_advisory_xact_lock_shared(ackline.lock_key('topic', _topic)),
        pg_advisory_xact_lock_shared(ackline.lock_key('subscription', _topic, _subscription)),
        pg_advisory_xact_lock(ackline.lock_key('cursor', _topic, _subscription));
    now := coalesce(_clock, ackline.clock());

    SELECT t.id AS topic_id, t.head, t.plain_from, s.id, s.cursor,
        least(s.gate, (
            SELECT r.due FROM ackline.runs r
            WHERE r.subscription_id = s.id AND r.due >= 0 ORDER BY r.due LIMIT 1
        )) AS next_due,
        EXISTS (SELECT FROM ackline.acks a WHERE a.subscription_id = s.id) AS acked,
        _mind_staged AND EXISTS (SELECT FROM ackline.staged g WHERE g.topic = _topic) AS staged
    INTO _found
    FROM ackline.topic_heads t, LATERAL (
        SELECT * FROM ackline.subscriptions s WHERE s.topic_id = t.id AND s.name = _subscription LIMIT 1
    ) s
    WHERE t.name = _topic;

    next_due := _found.next_due;
    outcome := CASE
        WHEN NOT FOUND OR next_due <= now OR _found.acked OR _found.cursor < _found.plain_from THEN 'rules'
        WHEN _found.staged THEN 'staged'
        WHEN _found.cursor >= _found.head THEN 'nothing'
        ELSE 'run'
    END;
    IF outcome <> 'run' THEN
        RETURN NEXT;
        RETURN;
    END IF;

    topic_id := _found.topic_id;
    start := _found.cursor;
    _end := least(start + _limit, _found.head);
    FOR first, last, count, published_at, body IN
        SELECT c.first, c.last, c.count, c.published_at, c.body FROM ackline.chunks c
        WHERE c.topic_id = _found.topic_id AND c.last >= start AND c.last < _found.head
        ORDER BY c.last LIMIT _end - start
    LOOP
        _bytes := _bytes + length(body);
        IF last = _has[2] AND _has = ARRAY[topic_id, last, published_at] THEN
            body := NULL;
        END IF;
        RETURN NEXT;
        EXIT WHEN last + 1 >= _end OR _bytes >= _max_bytes;
    END LOOP;
    IF NOT FOUND THEN
        RAISE data_corrupted USING MESSAGE = 'messages are missing from the log';
    END IF;
    _end := least(_end, last + 1);

    UPDATE ackline.subscriptions s SET cursor = _end
    WHERE s.topic_id = _found.topic_id AND s.name = _subscription;
    INSERT INTO ackline.runs (token, subscription_id, first, due, open, holder)
    VALUES (_token, _found.id, start, now + _visibility, repeat('1', (_end - start)::integer)::varbit, _holder);
END $$;

-- Each mask is a text of 0 and 1 that picks offsets from its start on. Each answer is a text of
-- the same kind, perhaps shorter, that picks those now cleared. Tokens ascend, so that two calls
-- lock their runs in the same order.
CREATE FUNCTION ackline.clear(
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
    PERFORM ackline.configure(_durable, _timeout_ms),
        pg_advisory_xact_lock_shared(ackline.lock_key('topic', _topic)),
        pg_advisory_xact_lock_shared(ackline.lock_key('subscription', _topic, _subscription));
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
