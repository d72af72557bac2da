-- Times are microseconds since 1970 in UTC, so that no session's time zone can shift them.

CREATE TABLE ledger (
    id text NOT NULL,
    key_check text NOT NULL
);

-- The log. `state` is the entry; every other column repeats a part of it, to be indexed.
CREATE TABLE events (
    originator_version integer NOT NULL,
    sequence bigint NOT NULL,
    time bigint NOT NULL,
    originator_id $name NOT NULL,
    tenant $name NOT NULL,
    topic $name NOT NULL,
    kind $name NOT NULL,
    actor $name,
    run_id $name,
    idempotency_hash $name,
    state $bytes NOT NULL,
    PRIMARY KEY (originator_id, originator_version)
);

CREATE UNIQUE INDEX events_in_order ON events (tenant, sequence);

CREATE UNIQUE INDEX events_by_idempotency_key ON events (idempotency_hash) WHERE idempotency_hash IS NOT NULL;

CREATE INDEX events_by_kind ON events (tenant, kind, sequence);

CREATE INDEX events_by_actor ON events (actor, sequence) WHERE actor IS NOT NULL;

CREATE INDEX events_by_run ON events (run_id) WHERE run_id IS NOT NULL;

-- sqlite
CREATE TRIGGER events_refuse_update BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- sqlite
CREATE TRIGGER events_refuse_delete BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- sqlite: REPLACE deletes without firing a delete trigger.
CREATE TRIGGER events_refuse_replace BEFORE INSERT ON events
WHEN EXISTS (SELECT 1 FROM events WHERE originator_id = new.originator_id AND originator_version = new.originator_version)
  OR EXISTS (SELECT 1 FROM events WHERE tenant = new.tenant AND sequence = new.sequence)
  OR EXISTS (SELECT 1 FROM events WHERE idempotency_hash = new.idempotency_hash)
  OR EXISTS (SELECT 1 FROM events WHERE rowid = new.rowid)
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- postgres
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN RAISE EXCEPTION ''events are append-only''; END';

-- postgres
CREATE TRIGGER events_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON events
FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE TABLE heads (
    id $name PRIMARY KEY,
    sequence bigint NOT NULL,
    time bigint NOT NULL,
    configured bigint NOT NULL
) $clustered;

-- The Merkle trees, and what was signed.

CREATE TABLE tiles (
    id $name PRIMARY KEY,
    hashes $bytes NOT NULL
);

CREATE TABLE checkpoints (
    id $name PRIMARY KEY,
    size bigint NOT NULL,
    note text NOT NULL
) $clustered;

CREATE TABLE signing_keys (
    number integer PRIMARY KEY,
    public_key text NOT NULL,
    seal text NOT NULL
);

-- The private store.

CREATE TABLE vaults (
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    subject_hash $name,
    sealed $bytes NOT NULL
) $clustered;

CREATE INDEX vaults_by_subject ON vaults (subject_hash) WHERE subject_hash IS NOT NULL;

CREATE TABLE texts (
    id $name PRIMARY KEY,
    expires_at bigint,
    sealed $bytes NOT NULL
);

CREATE INDEX texts_by_expiry ON texts (expires_at) WHERE expires_at IS NOT NULL;

-- `handle` is a vault's id or a subject's hash.
CREATE TABLE legal_holds (
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    handle $name NOT NULL
) $clustered;

CREATE INDEX legal_holds_by_handle ON legal_holds (handle);

-- Subjects erased within the hour, by hash, so that a request which began earlier does not store them again.
CREATE TABLE tombstones (
    id $name PRIMARY KEY,
    configured bigint NOT NULL,
    erased_at bigint NOT NULL
) $clustered;

-- Operational state.

CREATE TABLE leases (
    id $name PRIMARY KEY,
    version bigint NOT NULL,
    expires_at bigint NOT NULL
) $clustered;

CREATE TABLE asks (
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    day $name NOT NULL,
    workflow $name NOT NULL,
    node $name NOT NULL,
    adapter $name NOT NULL,
    asks bigint NOT NULL
) $clustered;

CREATE INDEX asks_by_day ON asks (day, tenant);

-- Projections. In each, `sequence` is that of the entry that made the row.

CREATE TABLE runs (
    sequence bigint NOT NULL,
    started_at bigint NOT NULL,
    ended_at bigint,
    workflow_version integer,
    draft boolean NOT NULL,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    workflow $name NOT NULL,
    status $name NOT NULL,
    reason text,
    node text,
    state text
) $clustered;

CREATE INDEX runs_in_order ON runs (tenant, sequence);

CREATE INDEX runs_not_succeeded ON runs (tenant, status, sequence) WHERE status <> 'succeeded';

CREATE TABLE decisions (
    sequence bigint NOT NULL,
    changed bigint NOT NULL,
    confidence double precision,
    revision integer NOT NULL,
    final boolean NOT NULL,
    id $name PRIMARY KEY,
    stem $name NOT NULL,
    tenant $name NOT NULL,
    run_id $name,
    workflow $name,
    node $name,
    adapter $name NOT NULL,
    model $name,
    action $name NOT NULL,
    cause $name,
    outcome $name,
    edge text,
    decided_by $name,
    actor $name,
    closed_by text,
    note text,
    review_outcome text,
    review_note text
) $clustered;

CREATE INDEX decisions_in_order ON decisions (tenant, sequence);

CREATE INDEX decisions_by_stem ON decisions (stem);

CREATE INDEX decisions_by_actor ON decisions (actor, sequence) WHERE actor IS NOT NULL;

CREATE TABLE escalations (
    sequence bigint NOT NULL,
    opened_at bigint NOT NULL,
    due_at bigint,
    closed_at bigint,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    workflow $name NOT NULL,
    decision_id $name NOT NULL,
    suggested text NOT NULL,
    status $name NOT NULL,
    actor $name,
    actor_kind text
) $clustered;

CREATE INDEX escalations_in_order ON escalations (tenant, sequence);

CREATE INDEX escalations_by_status ON escalations (tenant, status, sequence);

CREATE TABLE work (
    sequence bigint NOT NULL,
    version bigint NOT NULL,
    wake_at bigint,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    queue $name
) $clustered;

CREATE INDEX work_in_order ON work (tenant, sequence);

CREATE INDEX work_by_queue ON work (tenant, queue, sequence) WHERE queue IS NOT NULL;

CREATE INDEX work_by_time ON work (wake_at) WHERE wake_at IS NOT NULL;

CREATE TABLE workflows (
    sequence bigint NOT NULL,
    revision integer NOT NULL,
    version integer,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    name $name NOT NULL
) $clustered;

CREATE INDEX workflows_by_name ON workflows (tenant, name, version);

CREATE TABLE api_keys (
    sequence bigint NOT NULL,
    revoked_at bigint,
    id $name PRIMARY KEY,
    tenant $name NOT NULL
) $clustered;
