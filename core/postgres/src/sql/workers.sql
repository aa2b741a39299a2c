-- Workers' reports, which delivery/workers.rs describes. They hold up nothing and change no stamp.

-- A null report deletes its key. A subscription that is missing is passed over.
CREATE FUNCTION ackline.report_workers(
    _format integer, _durable boolean, _timeout_ms integer, _clock bigint,
    _topics text[], _subscriptions text[], _keys bytea[], _reports bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _now CONSTANT bytea := int8send(coalesce(_clock, ackline.clock()));
    _id bigint;
BEGIN
    PERFORM ackline.enter(_format, _durable, _timeout_ms);
    FOR _i IN 1..cardinality(_keys) LOOP
        _id := ackline.subscription_id(_topics[_i], _subscriptions[_i]);
        IF _id IS NOT NULL THEN
            PERFORM ackline.change_pairs(_id, 2, _keys[_i:_i], ARRAY[_now || _reports[_i]]);
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION ackline.read_workers(_topic text, _subscription text, _from bytea, _until bytea, _limit bigint)
RETURNS TABLE (key bytea, value bytea) LANGUAGE plpgsql AS $$
DECLARE
    _id CONSTANT bigint := ackline.subscription_id(_topic, _subscription);
BEGIN
    RETURN QUERY SELECT p.key, p.value FROM ackline.pairs p
    WHERE p.owner_id = _id AND p.keyspace = 2 AND p.key >= _from AND p.key < _until ORDER BY p.key LIMIT _limit;
END $$;
