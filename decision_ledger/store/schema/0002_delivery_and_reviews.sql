-- Projections.

-- `changed`, `started` and `resumed` are sequences: of its last entry, of the last that said where delivery begins, and
-- of the last that told it to try at once.
CREATE TABLE subscriptions (
    sequence bigint NOT NULL,
    changed bigint NOT NULL,
    started bigint NOT NULL,
    start_after bigint NOT NULL,
    resumed bigint NOT NULL,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    status $name NOT NULL,
    reason text
) $clustered;

CREATE INDEX subscriptions_in_order ON subscriptions (tenant, sequence);

ALTER TABLE decisions ADD COLUMN workflow_version integer;

ALTER TABLE decisions ADD COLUMN calibrated boolean;

ALTER TABLE decisions ADD COLUMN spot_check_rate double precision;

ALTER TABLE decisions ADD COLUMN latency_ms double precision;

ALTER TABLE decisions ADD COLUMN cost double precision;

ALTER TABLE decisions ADD COLUMN pick text;

ALTER TABLE decisions ADD COLUMN verdict text;

ALTER TABLE decisions ADD COLUMN spot_check boolean;

ALTER TABLE decisions ADD COLUMN fallback text;

ALTER TABLE decisions ADD COLUMN primary_answer text;

CREATE INDEX decisions_to_check ON decisions (tenant, sequence) WHERE spot_check AND verdict IS NULL;

-- An index for each filter, so that a rare value is found without walking the list. Where nearly all rows have one
-- value, those rows are left out.

CREATE INDEX decisions_by_workflow ON decisions (tenant, workflow, sequence);

CREATE INDEX decisions_by_node ON decisions (tenant, node, sequence);

CREATE INDEX decisions_by_adapter ON decisions (tenant, adapter, sequence);

CREATE INDEX decisions_by_model ON decisions (tenant, model, sequence);

CREATE INDEX decisions_by_outcome ON decisions (tenant, outcome, sequence);

CREATE INDEX decisions_by_confidence ON decisions (tenant, confidence);

CREATE INDEX decisions_by_action ON decisions (tenant, action, sequence) WHERE action <> 'proceed';

CREATE INDEX decisions_by_decider ON decisions (tenant, decided_by, sequence) WHERE decided_by <> 'model';

CREATE INDEX decisions_by_cause ON decisions (tenant, cause, sequence) WHERE cause IS NOT NULL;

CREATE INDEX decisions_not_final ON decisions (tenant, sequence) WHERE NOT final;

CREATE INDEX runs_by_workflow ON runs (tenant, workflow, sequence);

CREATE INDEX escalations_by_workflow ON escalations (tenant, workflow, sequence);

CREATE INDEX escalations_by_due_time ON escalations (tenant, sequence, due_at)
WHERE status = 'pending' AND due_at IS NOT NULL;

-- reproject

-- Operational state.

-- The version that each tenant's adapters last answered as.
CREATE TABLE answering (
    id $name PRIMARY KEY,
    model text NOT NULL
) $clustered;

-- How far each webhook and relay has got.
CREATE TABLE deliveries (
    changed bigint NOT NULL,
    position bigint NOT NULL,
    failures bigint NOT NULL,
    retry_at bigint,
    delivered_at bigint,
    error_at bigint,
    id $name PRIMARY KEY,
    error text
) $clustered;

-- Work that one process does for all.
CREATE TABLE duties (
    expires_at bigint NOT NULL,
    id $name PRIMARY KEY,
    holder $name NOT NULL
) $clustered;

-- The console's cookies and, with `once`, the links that are exchanged for one. `id` is a keyed hash of the token.
CREATE TABLE sign_ins (
    expires_at bigint NOT NULL,
    once boolean NOT NULL,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    key_id $name NOT NULL
) $clustered;
