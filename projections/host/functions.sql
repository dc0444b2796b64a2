-- What the triggers on a host's tables share. They read the log and never a projection, so the
-- host's writes do not depend on a replay.

-- The uid of a host's row: one given to it on purpose, else its id, else one made from its id.
CREATE OR REPLACE FUNCTION idledger_uid(_kind text, _id text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    _uid text := (SELECT uid FROM idledger_host_uids WHERE kind = _kind AND id = _id);
BEGIN
    IF _uid IS NOT NULL THEN
        RETURN _uid;
    END IF;
    IF (length(_id) = 21 AND _id !~ '[^A-Za-z0-9_-]') OR (length(_id) = 36 AND _id ~ {uid_pattern})
    THEN
        RETURN _id;
    END IF;
    RETURN idledger_uid_from({salt} || _kind || _id);
END $$;

CREATE OR REPLACE FUNCTION idledger_uid_from(_seed text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'u' || translate(left(encode(sha256(convert_to(_seed, 'UTF8')), 'base64'), 20), '+/', '-_')
$$;

CREATE OR REPLACE FUNCTION idledger_scope(_kind text, _workspace_uid text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE _kind WHEN 'workspace' THEN 'workspaces' ELSE _workspace_uid || '/' || _kind || 's' END
$$;

-- A json column takes text that PostgreSQL cannot look into, such as an escaped NUL. That is null.
CREATE OR REPLACE FUNCTION idledger_jsonb(_document json) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN _document::jsonb;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION idledger_jsonb(_document jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT _document';

-- Who held a name at that time. Without a time, its owner if it has only ever had one.
CREATE OR REPLACE FUNCTION idledger_owner(_scope text, _name text, _at timestamptz) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT claim.uid FROM idledger_events claim
        WHERE claim.scope = _scope AND claim.name = _name AND claim.type NOT LIKE '%.released'
          AND (claim.data::json->>'since' IS NULL OR _at IS NULL
               OR (claim.data::json->>'since')::timestamptz <= _at)
          AND NOT EXISTS (
              SELECT FROM idledger_events other
              WHERE other.scope = _scope AND other.name = _name AND CASE
                  WHEN _at IS NULL THEN other.tenure <> claim.tenure
                  ELSE other.tenure = claim.tenure AND other.type LIKE '%.released'
                       AND (other.data::json->>'fence')::timestamptz <= _at END)
        ORDER BY claim.tenure DESC LIMIT 1);
END $$;

-- The live name that a name leads to, through any merges. Null if it leads to none.
CREATE OR REPLACE FUNCTION idledger_live_name(_scope text, _name text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _uid text := idledger_owner(_scope, _name, 'infinity');
    _event json;
BEGIN
    WHILE _uid IS NOT NULL LOOP
        SELECT data::json INTO _event FROM idledger_events
        WHERE uid = _uid AND type ~ '(created|renamed|merged|deleted)$'
        ORDER BY version DESC LIMIT 1;
        _uid := _event->>'into_uid';
    END LOOP;
    RETURN CASE WHEN _event->>'type' NOT LIKE '%.deleted' THEN _event->>'name' END;
END $$;

-- An old snapshot cannot see a rename that has committed since. Locking the row that every
-- rename updates makes such a transaction fail; the exception block lets go of the lock at once.
CREATE OR REPLACE FUNCTION idledger_require_fresh() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        BEGIN
            PERFORM FROM idledger_host FOR SHARE;
            RAISE SQLSTATE 'IL000';
        EXCEPTION WHEN SQLSTATE 'IL000' THEN NULL;
        END;
    END IF;
END $$;

-- Called after a row is inserted, when any rename that it raced has committed. Refuses the name
-- or queues the create, and says whether the row had to be given a uid of its own.
CREATE OR REPLACE FUNCTION idledger_admit(
    _kind text, _id text, _workspace_uid text, _name text, _at timestamptz
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _scope text := idledger_scope(_kind, _workspace_uid);
    _uid text := idledger_uid(_kind, _id);
    _reused boolean;
BEGIN
    -- Adding an alias changes no row that the insert could have waited for.
    PERFORM pg_advisory_xact_lock_shared({name_lock}, hashtext(_name) & {name_buckets});
    PERFORM idledger_require_fresh();
    IF (idledger_owner(_scope, _name, 'infinity') IS NOT NULL
        AND idledger_live_name(_scope, _name) IS DISTINCT FROM _name)
       OR EXISTS (SELECT FROM idledger_events WHERE uid = _name AND version = 1 AND scope = _scope)
    THEN
        RAISE unique_violation USING CONSTRAINT = 'idledger_name_retired', MESSAGE = format(
            'name_retired: %L is an earlier name, an alias or the uid of another %s', _name, _kind);
    END IF;
    _reused := EXISTS (SELECT FROM idledger_events WHERE uid = _uid)
        OR EXISTS (SELECT FROM idledger_host_inbox WHERE uid = _uid AND op = 'delete');
    IF _reused THEN
        _uid := idledger_uid_from(gen_random_uuid()::text);
        INSERT INTO idledger_host_uids VALUES (_kind, _id, _uid)
        ON CONFLICT (kind, id) DO UPDATE SET uid = _uid;
    END IF;
    INSERT INTO idledger_host_inbox (op, kind, uid, workspace_uid, name, happened_at)
    VALUES ('create', _kind, _uid, coalesce(_workspace_uid, _uid), _name, _at);
    RETURN _reused;
END $$;

-- A delete takes effect when it commits, and keys minted until then belong to what it deletes.
CREATE OR REPLACE FUNCTION idledger_stamp() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = {search_path} AS $$
BEGIN
    UPDATE idledger_host_inbox SET happened_at = clock_timestamp() WHERE id = NEW.id;
    RETURN NULL;
END $$;

REVOKE ALL ON FUNCTION idledger_stamp FROM PUBLIC;

DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'idledger_host_inbox'::regclass) THEN
        CREATE CONSTRAINT TRIGGER idledger_stamp AFTER INSERT ON idledger_host_inbox
        INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.op = 'delete') EXECUTE FUNCTION idledger_stamp();
    END IF;
END $$;
