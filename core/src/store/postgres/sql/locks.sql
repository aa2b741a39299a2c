-- Locks and wake-ups.
--
-- Locks are advisory: they cover names that have no row yet, queue fairly and write nothing.
-- They are taken topic by topic in name order, and within a topic in the order of this table.
--
--   kind          exclusive                              shared
--   topic         a transaction on the whole topic       all work on one subscription
--   log           whatever gives out offsets
--   subscription  a transaction on the subscription      claim, clear
--   cursor        claim
--
-- Two more kinds are flags, which are held shared and only ever tested.
--
--   pins          an application's open transaction has acked in this subscription
--   waiters       a session listens for this topic

CREATE FUNCTION ackline.lock_key(kind text, topic text, subscription text DEFAULT '')
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended((kind || chr(10) || topic || chr(10) || subscription) COLLATE "C", :lock_seed)
$$;

CREATE FUNCTION ackline.is_held(flag bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN pg_try_advisory_lock(flag) THEN NOT pg_advisory_unlock(flag) ELSE true END;
END $$;

CREATE FUNCTION ackline.clock() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

-- Starts each of the client's transactions. Nothing outlasts it, for the sake of poolers.
CREATE FUNCTION ackline.configure(durable boolean, timeout_ms integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- What is read after waiting for a lock must include the last holder's writes.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE serialization_failure USING MESSAGE = 'the default isolation level has changed';
    END IF;
    PERFORM
        set_config('synchronous_commit', CASE
            WHEN durable THEN coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')
            ELSE 'off'
        END, true),
        set_config('lock_timeout', timeout_ms::text, true),
        -- A queue's tables swing between empty and huge faster than statistics follow.
        set_config('plan_cache_mode', 'force_generic_plan', true),
        set_config('enable_seqscan', 'off', true),
        set_config('enable_bitmapscan', 'off', true),
        set_config('jit', 'off', true);
END $$;

-- The pins of all open transactions, among other numbers, if any is in this subscription.
-- Call it before reading acks: a pin goes only once its ack can be seen.
CREATE FUNCTION ackline.pins(topic text, subscription text) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    IF NOT ackline.is_held(ackline.lock_key('pins', topic, subscription)) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT (l.classid::bigint << 32) | l.objid::bigint FROM pg_locks l
        WHERE l.locktype = 'advisory' AND l.objsubid = 1 AND l.mode = 'ExclusiveLock' AND l.granted
    );
END $$;

CREATE FUNCTION ackline.channel(topic text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT 'ackline_' || to_hex(ackline.lock_key('waiters', topic))
$$;

-- NOTIFY makes commits queue across the whole server, so it is sent only to somebody.
CREATE FUNCTION ackline.ring(topic text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF ackline.is_held(ackline.lock_key('waiters', topic)) THEN
        PERFORM pg_notify(ackline.channel(topic), topic);
    END IF;
END $$;

-- Only for a session that is the client's own.
CREATE FUNCTION ackline.set_listening(topic text, listening boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF listening THEN
        EXECUTE format('LISTEN %I', ackline.channel(topic));
        PERFORM pg_advisory_lock_shared(ackline.lock_key('waiters', topic));
    ELSE
        EXECUTE format('UNLISTEN %I', ackline.channel(topic));
        PERFORM pg_advisory_unlock_shared(ackline.lock_key('waiters', topic));
    END IF;
END $$;
