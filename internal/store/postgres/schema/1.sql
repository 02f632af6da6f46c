-- Instants are nanoseconds since 1970. Ids, names and labels are bytea, so that
-- they sort as in every other store and no encoding can refuse one.

CREATE TABLE tejime_store_partitions (
    partition   smallint PRIMARY KEY,
    epoch       bigint NOT NULL DEFAULT 0,
    owner       bytea  NOT NULL DEFAULT '',
    horizon     bigint NOT NULL DEFAULT 0,
    -- Of purged and imported records only. Were every commit to update this
    -- row, one long transaction elsewhere would pile up its dead versions.
    last_commit bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);
INSERT INTO tejime_store_partitions (partition) SELECT generate_series(0, 63);

CREATE TABLE tejime_store_registers (
    name    bytea PRIMARY KEY,
    version bigint NOT NULL,
    value   bytea  NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE tejime_store_records (
    began            bigint   NOT NULL,
    version          bigint   NOT NULL,
    commit_timestamp bigint   NOT NULL,
    last_commit      bigint   NOT NULL, -- the greatest commit_timestamp it has had
    finished_at      bigint   NOT NULL,
    partition        smallint NOT NULL,
    mode             smallint NOT NULL, -- 1 saga, 2 TCC, 3 2PC
    status           smallint NOT NULL, -- 1 running, 2 committing, 3 aborting, 4 committed, 5 aborted
    attention        boolean  NOT NULL,
    id               bytea    PRIMARY KEY,
    labels           bytea[]  NOT NULL, -- key, value, key, value
    state            bytea    NOT NULL,
    definition       bytea    NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX tejime_store_by_class ON tejime_store_records (status, mode, began, id);
CREATE INDEX tejime_store_attention ON tejime_store_records (began, id) WHERE attention;
CREATE INDEX tejime_store_unfinished ON tejime_store_records (partition, began, id) WHERE status < 4;
CREATE INDEX tejime_store_expiry ON tejime_store_records (partition, finished_at, id) WHERE status >= 4 AND NOT attention;
CREATE INDEX tejime_store_commits ON tejime_store_records (partition, last_commit) WHERE last_commit > 0;

CREATE TABLE tejime_store_labels (
    began  bigint NOT NULL,
    digest bytea  NOT NULL,
    id     bytea  NOT NULL,
    PRIMARY KEY (digest, began, id)
);

CREATE FUNCTION tejime_store_digests(labels bytea[]) RETURNS SETOF bytea IMMUTABLE LANGUAGE sql AS $$
    SELECT DISTINCT sha256(int4send(length(labels[i])) || labels[i] || labels[i + 1])
    FROM generate_series(1, cardinality(labels), 2) i
$$;

CREATE VIEW tejime_store_partition_states AS
SELECT partition, epoch, owner, horizon, greatest(last_commit, (
    SELECT r.last_commit FROM tejime_store_records r
    WHERE r.partition = p.partition AND r.last_commit > 0 ORDER BY r.last_commit DESC LIMIT 1
)) AS last_commit
FROM tejime_store_partitions p;

-- A batch is one statement that calls the functions below: first the lock, then
-- one for each change. Each returns its outcome (0 done, 1 conflict, 2 fenced)
-- and then any results.

-- Whoever changes a record holds its partition's row, and all take the rows in
-- one order, so no two batches can deadlock.
CREATE FUNCTION tejime_store_lock(_partitions smallint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM tejime_store_partitions WHERE partition = ANY (_partitions) ORDER BY partition FOR NO KEY UPDATE;
    RETURN '{0}';
END $$;

-- A null definition keeps the stored one.
CREATE FUNCTION tejime_store_write(
    _partition smallint, _epoch bigint, _id bytea, _began bigint, _mode smallint, _version bigint, _status smallint,
    _attention boolean, _commit bigint, _finished bigint, _state bytea, _definition bytea, _labels bytea[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM tejime_store_partitions WHERE partition = _partition AND epoch = _epoch;
    IF NOT FOUND THEN RETURN '{2}'; END IF;
    IF _version = 1 THEN
        INSERT INTO tejime_store_records VALUES (
            _began, 1, _commit, _commit, _finished, _partition, _mode, _status, _attention, _id, _labels, _state, _definition
        ) ON CONFLICT DO NOTHING;
        IF FOUND AND cardinality(_labels) > 0 THEN
            INSERT INTO tejime_store_labels SELECT _began, tejime_store_digests(_labels), _id;
        END IF;
    ELSE
        UPDATE tejime_store_records SET
            version = _version, status = _status, attention = _attention, commit_timestamp = _commit,
            last_commit = greatest(last_commit, _commit), finished_at = _finished, state = _state,
            definition = coalesce(_definition, definition)
        -- The sum keeps the planner from an index on began.
        WHERE id = _id AND version + 1 = _version AND began + 0 = _began;
    END IF;
    IF NOT FOUND THEN RETURN '{1}'; END IF;
    RETURN '{0}';
END $$;

-- Also returns how many it purged.
CREATE FUNCTION tejime_store_purge(_partition smallint, _epoch bigint, _cutoff bigint, _limit bigint)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    purged  bigint := 0;
    highest bigint := 0;
    r       record;
BEGIN
    PERFORM FROM tejime_store_partitions WHERE partition = _partition AND epoch = _epoch;
    IF NOT FOUND THEN RETURN '{2}'; END IF;
    FOR r IN
        DELETE FROM tejime_store_records WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM tejime_store_records
            WHERE partition = _partition AND status >= 4 AND NOT attention AND finished_at < _cutoff
            ORDER BY finished_at, id LIMIT _limit
        )) RETURNING id, began, labels, last_commit
    LOOP
        purged := purged + 1;
        highest := greatest(highest, r.last_commit);
        IF cardinality(r.labels) > 0 THEN
            DELETE FROM tejime_store_labels
            WHERE digest = ANY (ARRAY(SELECT tejime_store_digests(r.labels))) AND began = r.began AND id = r.id;
        END IF;
    END LOOP;
    UPDATE tejime_store_partitions SET last_commit = highest WHERE partition = _partition AND last_commit < highest;
    RETURN ARRAY[0, purged];
END $$;

-- Also returns the horizon and the last commit.
CREATE FUNCTION tejime_store_claim(_partition smallint, _epoch bigint, _owner bytea)
RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tejime_store_partitions SET epoch = epoch + 1, owner = _owner WHERE partition = _partition AND epoch = _epoch;
    IF NOT FOUND THEN RETURN '{1}'; END IF;
    RETURN (SELECT ARRAY[0, horizon, last_commit] FROM tejime_store_partition_states WHERE partition = _partition);
END $$;

CREATE FUNCTION tejime_store_raise_horizon(_partition smallint, _epoch bigint, _horizon bigint)
RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tejime_store_partitions SET horizon = greatest(horizon, _horizon) WHERE partition = _partition AND epoch = _epoch;
    IF NOT FOUND THEN RETURN '{2}'; END IF;
    RETURN '{0}';
END $$;

-- A batch calls this last, in the order of the names.
CREATE FUNCTION tejime_store_swap(_name bytea, _version bigint, _value bytea) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    IF _version = 0 THEN
        INSERT INTO tejime_store_registers VALUES (_name, 1, _value) ON CONFLICT DO NOTHING;
    ELSE
        UPDATE tejime_store_registers SET version = version + 1, value = _value WHERE name = _name AND version = _version;
    END IF;
    IF NOT FOUND THEN RETURN '{1}'; END IF;
    RETURN '{0}';
END $$;
