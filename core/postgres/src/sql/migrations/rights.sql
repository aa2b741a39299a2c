-- After an upgrade, whoever was granted the one internal function that always stays is granted the
-- others too. That matters where PUBLIC gets no right to new functions.
DO $$
DECLARE
    _grant record;
BEGIN
    FOR _grant IN
        SELECT p.oid::regprocedure AS function, CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END AS role
        FROM pg_proc kept, aclexplode(kept.proacl) g, pg_proc p
        WHERE kept.proname = 'new_id' AND p.pronamespace = kept.pronamespace
            AND p.xmin = pg_current_xact_id()::xid AND p.proname NOT IN ('publish', 'ack')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', _grant.function, _grant.role);
    END LOOP;
END $$;
