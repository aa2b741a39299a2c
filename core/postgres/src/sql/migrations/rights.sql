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
            AND p.xmin = pg_current_xact_id()::xid AND p.proname NOT IN ('publish', 'publish_records', 'ack')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', _grant.function, _grant.role);
    END LOOP;
END $$;

-- A new form of publish goes to those who may call the first, and to nobody else.
DO $$
DECLARE
    _schema CONSTANT regnamespace := (SELECT c.relnamespace FROM ackline.format f, pg_class c WHERE c.oid = f.tableoid);
    _first CONSTANT regprocedure := format('%s.publish(text, bytea, text, jsonb)', _schema);
    _function regprocedure;
    _role text;
BEGIN
    FOR _function IN
        SELECT p.oid FROM pg_proc p
        WHERE p.pronamespace = _schema AND (p.proname, p.pronargs) IN (('publish', 9), ('publish_records', 3))
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', _function);
        FOR _role IN
            SELECT CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END
            FROM pg_proc p, aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) g WHERE p.oid = _first
        LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', _function, _role);
        END LOOP;
    END LOOP;
END $$;
