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
--
-- Starting a statement costs the server more than running it. So the helpers here are single
-- expressions, which it inlines, and the hot functions join them with AND instead of PERFORM.

CREATE FUNCTION ackline.lock_key(kind text, topic text, subscription text DEFAULT '')
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(subscription COLLATE "C",
        hashtextextended(topic COLLATE "C", hashtextextended(kind COLLATE "C", :lock_seed)))
$$;

-- These two wait for the lock, and are always true.
CREATE FUNCTION ackline.hold(key bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(key) IS NOT NULL
$$;

CREATE FUNCTION ackline.share(key bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock_shared(key) IS NOT NULL
$$;

CREATE FUNCTION ackline.is_held(flag bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE WHEN pg_try_advisory_lock(flag) THEN NOT pg_advisory_unlock(flag) ELSE true END
$$;

CREATE FUNCTION ackline.clock() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;

-- Lasts for a session that is the client's own, and for one transaction behind a pooler.
CREATE FUNCTION ackline.configure(timeout_ms integer, is_local boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- What is read after waiting for a lock must include the last holder's writes.
    IF NOT is_local THEN
        SET default_transaction_isolation = 'read committed';
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE serialization_failure USING MESSAGE = 'the default isolation level has changed';
    END IF;
    PERFORM
        set_config('lock_timeout', timeout_ms::text, is_local),
        -- A queue's tables swing between empty and huge faster than statistics follow.
        set_config('plan_cache_mode', 'force_generic_plan', is_local),
        set_config('enable_seqscan', 'off', is_local),
        set_config('enable_bitmapscan', 'off', is_local),
        set_config('jit', 'off', is_local);
    RETURN true;
END $$;

-- Starts each of the client's transactions, and is always true. A session that is already
-- configured passes a timeout only if the call has less time left than the session's setting.
CREATE FUNCTION ackline.enter(durable boolean, timeout_ms integer) RETURNS boolean LANGUAGE sql AS $$
    SELECT (timeout_ms IS NULL OR ackline.configure(timeout_ms, true)) AND (
        durable AND current_setting('synchronous_commit') <> 'off'
        OR set_config('synchronous_commit', CASE WHEN durable THEN 'on' ELSE 'off' END, true) IS NOT NULL
    )
$$;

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

CREATE FUNCTION ackline.notify(topic text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN pg_notify(ackline.channel(topic), topic) IS NOT NULL;
END $$;

-- NOTIFY makes commits queue across the whole server, so it is sent only to somebody. Always true.
CREATE FUNCTION ackline.ring(topic text) RETURNS boolean LANGUAGE sql AS $$
    SELECT NOT ackline.is_held(ackline.lock_key('waiters', topic)) OR ackline.notify(topic)
$$;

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
