-- How a transaction of the rules begins and reads.
--
-- Lists are walked one key at a time: a plan for a whole list may scan all of an owner's rows.

CREATE FUNCTION ackline.lock_scopes(
    _durable boolean, _timeout_ms integer,
    _kinds text[], _topics text[], _subscriptions text[], _exclusive boolean[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _key bigint;
BEGIN
    -- A client that freezes or vanishes must not keep its locks.
    PERFORM ackline.enter(_durable, _timeout_ms),
        set_config('idle_in_transaction_session_timeout', greatest(_timeout_ms, 5000)::text, true);
    FOR _i IN 1..cardinality(_kinds) LOOP
        _key := ackline.lock_key(_kinds[_i], _topics[_i], _subscriptions[_i]);
        IF _exclusive[_i] THEN
            PERFORM pg_advisory_xact_lock(_key);
        ELSE
            PERFORM pg_advisory_xact_lock_shared(_key);
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION ackline.read_topic(
    _clock bigint, _topic text,
    OUT now bigint, OUT staged boolean, OUT id bigint, OUT head bigint, OUT plain_from bigint, OUT state bytea
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT t.id, t.head, t.plain_from, t.state INTO id, head, plain_from, state
    FROM ackline.topic_heads t WHERE t.name = _topic;
    staged := EXISTS (SELECT FROM ackline.staged s WHERE s.topic = _topic);
    now := coalesce(_clock, ackline.clock());
END $$;

CREATE FUNCTION ackline.subscription_names(_topic text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT s.name FROM ackline.subscriptions s
    WHERE s.topic_id = (SELECT t.id FROM ackline.topics t WHERE t.name = _topic);
END $$;

-- The subscription with what the rules usually ask next: its outside acks, its first _few runs
-- and the first _few pairs of its open keyspace, large values left out.
CREATE FUNCTION ackline.read_subscription(_topic text, _subscription text, _few integer)
RETURNS TABLE (
    id bigint, cursor bigint, gate bigint, state bytea,
    pins bigint[], ack_tokens bigint[], ack_offsets bigint[],
    cell_keys bytea[], cell_values bytea[],
    tokens bigint[], firsts bigint[], opens text[], dues bigint[], holders text[]
) LANGUAGE plpgsql AS $$
DECLARE
    _pins CONSTANT bigint[] := ackline.pins(_topic, _subscription);
BEGIN
    RETURN QUERY
    SELECT s.id, s.cursor, s.gate, s.state, _pins, acks.*, cells.*, runs.*
    FROM ackline.subscriptions s,
    LATERAL (
        SELECT array_agg(a.token) AS tokens, array_agg(a.position) AS positions
        FROM ackline.acks a WHERE a.subscription_id = s.id
    ) acks,
    LATERAL (
        SELECT array_agg(c.key) AS keys, array_agg(CASE WHEN length(c.value) <= 4096 THEN c.value END) AS values
        FROM (
            SELECT * FROM ackline.cells c WHERE c.owner_id = s.id AND c.shelf = 1 ORDER BY c.key LIMIT _few
        ) c
    ) cells,
    LATERAL (
        SELECT array_agg(r.token) AS tokens, array_agg(r.first) AS firsts, array_agg(r.open::text) AS opens,
            array_agg(r.due) AS dues, array_agg(r.holder) AS holders
        FROM (
            SELECT * FROM ackline.runs r WHERE r.subscription_id = s.id AND r.due >= 0 ORDER BY r.due LIMIT _few
        ) r
    ) runs
    WHERE s.topic_id = (SELECT t.id FROM ackline.topics t WHERE t.name = _topic) AND s.name = _subscription;
END $$;

CREATE FUNCTION ackline.read_runs(_id bigint, _tokens bigint[])
RETURNS TABLE (token bigint, first bigint, open text, due bigint, holder text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT found.* FROM unnest(_tokens) wanted, LATERAL (
        SELECT r.token, r.first, r.open::text, r.due, r.holder FROM ackline.runs r
        WHERE r.token = wanted AND r.subscription_id = _id LIMIT 1
    ) found;
END $$;

CREATE FUNCTION ackline.earliest_runs(_id bigint, _limit bigint)
RETURNS TABLE (token bigint, first bigint, open text, due bigint, holder text) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT r.token, r.first, r.open::text, r.due, r.holder FROM ackline.runs r
    WHERE r.subscription_id = _id AND r.due >= 0 ORDER BY r.due LIMIT _limit;
END $$;

CREATE FUNCTION ackline.get_cells(_owner_id bigint, _shelf integer, _keys bytea[])
RETURNS SETOF bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT (
        SELECT c.value FROM ackline.cells c
        WHERE c.owner_id = _owner_id AND c.shelf = _shelf AND c.key = wanted.key
    ) FROM unnest(_keys) WITH ORDINALITY wanted (key, place) ORDER BY wanted.place;
END $$;

CREATE FUNCTION ackline.scan_cells(
    _owner_id bigint, _shelf integer, _froms bytea[], _untils bytea[], _limits bigint[]
) RETURNS TABLE (scan integer, key bytea, value bytea) LANGUAGE plpgsql AS $$
DECLARE
    _scan record;
BEGIN
    FOR _scan IN SELECT * FROM unnest(_froms, _untils, _limits) WITH ORDINALITY s (low, high, most, place) LOOP
        RETURN QUERY SELECT _scan.place::integer - 1, c.key, c.value FROM ackline.cells c
        WHERE c.owner_id = _owner_id AND c.shelf = _shelf AND c.key >= _scan.low AND c.key < _scan.high
        ORDER BY c.key LIMIT _scan.most;
    END LOOP;
END $$;

CREATE FUNCTION ackline.read_log(_topic_id bigint, _starts bigint[], _ends bigint[], _max_bytes bigint)
RETURNS TABLE (first bigint, last bigint, count integer, published_at bigint, body bytea)
LANGUAGE plpgsql AS $$
DECLARE
    _from bigint := 0;
    _bytes bigint := 0;
BEGIN
    FOR _i IN 1..cardinality(_starts) LOOP
        _from := greatest(_from, _starts[_i]);
        CONTINUE WHEN _from >= _ends[_i];
        FOR first, last, count, published_at, body IN
            SELECT c.first, c.last, c.count, c.published_at, c.body FROM ackline.chunks c
            WHERE c.topic_id = _topic_id AND c.last >= _from ORDER BY c.last LIMIT _ends[_i] - _from
        LOOP
            EXIT WHEN first >= _ends[_i];
            RETURN NEXT;
            _from := last + 1;
            _bytes := _bytes + length(body);
            IF _bytes >= _max_bytes THEN
                RETURN;
            END IF;
        END LOOP;
    END LOOP;
END $$;

CREATE FUNCTION ackline.outline_log(_topic_id bigint, _from bigint, _limit bigint)
RETURNS TABLE (first bigint, last bigint, count integer, published_at bigint) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT c.first, c.last, c.count, c.published_at FROM ackline.chunks c
    WHERE c.topic_id = _topic_id AND c.last >= _from ORDER BY c.last LIMIT _limit;
END $$;

-- A topic that has only staged messages exists too: looking at it creates its row.
CREATE FUNCTION ackline.topic_names() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT name FROM ackline.topics UNION SELECT topic FROM ackline.staged
$$;
