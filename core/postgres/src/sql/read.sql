-- What the rules read when their snapshot lacks it.
--
-- Lists are walked one key at a time: a plan for a whole list may scan all of an owner's rows.

CREATE FUNCTION ackline.subscription_names(_topic text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT s.name FROM ackline.subscriptions s
    WHERE s.topic_id = (SELECT t.id FROM ackline.topics t WHERE t.name = _topic);
END $$;

-- These two answer with runs as a snapshot has them.
CREATE FUNCTION ackline.read_runs(_id bigint, _tokens bigint[]) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(string_agg(found.run, ''), '') FROM unnest(_tokens) wanted, LATERAL (
            SELECT ackline.packed_run(r) AS run FROM ackline.runs r
            WHERE r.token = wanted AND r.subscription_id = _id LIMIT 1
        ) found
    );
END $$;

CREATE FUNCTION ackline.read_earliest_runs(_id bigint, _limit bigint) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(string_agg(ackline.packed_run(r), ''), '') FROM ackline.runs_from(_id, 0, _limit) r);
END $$;

CREATE FUNCTION ackline.get_pairs(_owner_id bigint, _keyspace integer, _keys bytea[])
RETURNS SETOF bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT (
        SELECT p.value FROM ackline.pairs p
        WHERE p.owner_id = _owner_id AND p.keyspace = _keyspace AND p.key = wanted.key
    ) FROM unnest(_keys) WITH ORDINALITY wanted (key, place) ORDER BY wanted.place;
END $$;

CREATE FUNCTION ackline.scan_pairs(
    _owner_id bigint, _keyspace integer, _froms bytea[], _untils bytea[], _limits bigint[], _max_bytes bigint
) RETURNS TABLE (scan integer, key bytea, value bytea) LANGUAGE plpgsql AS $$
DECLARE
    _scan record;
    _bytes bigint := 0;
BEGIN
    FOR _scan IN SELECT * FROM unnest(_froms, _untils, _limits) WITH ORDINALITY s (low, high, most, place) LOOP
        FOR scan, key, value IN
            SELECT _scan.place - 1, p.key, p.value FROM ackline.pairs p
            WHERE p.owner_id = _owner_id AND p.keyspace = _keyspace AND p.key >= _scan.low AND p.key < _scan.high
            ORDER BY p.key LIMIT _scan.most
        LOOP
            RETURN NEXT;
            _bytes := _bytes + length(value);
            IF _bytes >= _max_bytes THEN
                RETURN;
            END IF;
        END LOOP;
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

-- The frames of a chunk's body that have these indexes, which ascend. Null if one is not there.
CREATE FUNCTION ackline.slice(_stored bytea, _indexes integer[]) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    -- A copy, so that the body is fetched from its own table once.
    _body CONSTANT bytea := _stored || '';
    _slice bytea := '';
    _at bigint := 0;
    _next bigint := 0;
    _index integer;
BEGIN
    FOREACH _index IN ARRAY _indexes LOOP
        LOOP
            _at := _next;
            IF _at + 5 > length(_body) THEN
                RETURN NULL;
            END IF;
            _next := _at + 5 + (get_byte(_body, _at::integer + 2) << 16 | get_byte(_body, _at::integer + 3) << 8
                | get_byte(_body, _at::integer + 4));
            EXIT WHEN get_byte(_body, _at::integer) = _index;
        END LOOP;
        _slice := _slice || substr(_body, _at::integer + 1, (_next - _at)::integer);
    END LOOP;
    RETURN _slice;
END $$;

-- The chunks that hold _offsets, which ascend, cut down to those messages where that pays.
CREATE FUNCTION ackline.pick(_topic_id bigint, _offsets bigint[], _max_bytes bigint)
RETURNS TABLE (first bigint, last bigint, count integer, published_at bigint, body bytea)
LANGUAGE plpgsql AS $$
DECLARE
    -- Cutting costs the server more than sending a few chunks whole, or one of which a sixth is wanted.
    _whole_bytes CONSTANT integer := 64 << 10;
    _from integer := 1;
    _to integer;
    _slice bytea;
    _bytes bigint := 0;
BEGIN
    WHILE _from <= cardinality(_offsets) AND _bytes < _max_bytes LOOP
        SELECT c.first, c.last, c.count, c.published_at, c.body INTO first, last, count, published_at, body
        FROM ackline.chunks c WHERE c.topic_id = _topic_id AND c.last >= _offsets[_from] ORDER BY c.last LIMIT 1;
        EXIT WHEN NOT FOUND;
        _from := greatest(_from, width_bucket(first - 1, _offsets) + 1);
        _to := width_bucket(last, _offsets);
        CONTINUE WHEN _to < _from;
        IF _bytes >= _whole_bytes AND (_to - _from + 1) * 6 < count THEN
            _slice := ackline.slice(body, ARRAY(SELECT (o - first)::integer FROM unnest(_offsets[_from:_to]) o));
            IF _slice IS NOT NULL THEN
                body := _slice;
                count := _to - _from + 1;
            END IF;
        END IF;
        RETURN NEXT;
        _bytes := _bytes + length(body);
        _from := _to + 1;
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
