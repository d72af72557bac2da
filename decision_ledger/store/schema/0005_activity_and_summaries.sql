-- Appeals, what people did and changed, summaries for reports, and witnesses.

-- Days since 1970, in UTC.
ALTER TABLE decisions ADD COLUMN day integer;

ALTER TABLE decisions ADD COLUMN corrected_outcome text;

-- Its `escalation.overdue` entry has been written.
ALTER TABLE escalations ADD COLUMN told_overdue boolean;

CREATE INDEX escalations_falling_due ON escalations (due_at)
WHERE status = 'pending' AND due_at IS NOT NULL AND told_overdue IS NULL;

CREATE TABLE appeals (
    sequence bigint NOT NULL,
    closed bigint,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    workflow $name,
    status $name NOT NULL
) $clustered;

CREATE INDEX appeals_in_order ON appeals (tenant, sequence);

CREATE INDEX appeals_by_status ON appeals (tenant, status, sequence);

CREATE TABLE actions (
    sequence bigint NOT NULL,
    time bigint NOT NULL,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    action $name NOT NULL,
    actor $name NOT NULL,
    workflow $name,
    decision_id $name,
    outcome $name,
    detail $name
) $clustered;

CREATE INDEX actions_in_order ON actions (tenant, sequence);

CREATE INDEX actions_by_action ON actions (tenant, action, sequence);

CREATE INDEX actions_by_actor ON actions (tenant, actor, sequence);

CREATE INDEX actions_by_workflow ON actions (tenant, workflow, sequence);

CREATE INDEX actions_by_decision ON actions (decision_id) WHERE decision_id IS NOT NULL;

CREATE TABLE changes (
    sequence bigint NOT NULL,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    kind $name NOT NULL,
    actor $name,
    workflow $name
) $clustered;

CREATE INDEX changes_in_order ON changes (tenant, sequence);

-- A summary vouches that its tallies count the decisions from `sequence` to `last` as they stand. `changed` is the
-- last entry that changed any of them.
CREATE TABLE summaries (
    sequence bigint NOT NULL,
    last bigint NOT NULL,
    changed bigint NOT NULL,
    id $name PRIMARY KEY,
    tenant $name NOT NULL,
    timings text NOT NULL
);

CREATE INDEX summaries_in_order ON summaries (tenant, last);

-- A tally counts decisions that agree in the columns which it shares with them.
CREATE TABLE tallies (
    count bigint NOT NULL,
    last bigint NOT NULL,
    cost double precision,
    spot_check_rate double precision,
    day integer,
    workflow_version integer,
    calibrated boolean,
    final boolean,
    spot_check boolean,
    id $name PRIMARY KEY,
    summary $name NOT NULL,
    tenant $name NOT NULL,
    workflow $name,
    node $name,
    adapter $name,
    model $name,
    rule $name,
    action $name,
    cause $name,
    pick $name,
    outcome $name,
    decided_by $name,
    actor $name,
    closed_by $name,
    verdict $name,
    corrected_outcome $name,
    attributes text,
    fallback $name,
    primary_answer $name,
    shadow $name,
    confidences $bytes NOT NULL
);

CREATE INDEX tallies_by_summary ON tallies (summary);

-- sqlite: a trigger holds for every writer, in the transaction that changes the decision.
CREATE TRIGGER decisions_outdate_summary AFTER UPDATE ON decisions
BEGIN DELETE FROM summaries WHERE tenant = old.tenant AND last >= old.sequence AND sequence <= old.sequence; END;

-- postgres
CREATE FUNCTION outdate_summary() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM summaries WHERE tenant = old.tenant AND last >= old.sequence AND sequence <= old.sequence; RETURN NULL; END';

-- postgres
CREATE TRIGGER decisions_outdate_summary AFTER UPDATE ON decisions FOR EACH ROW EXECUTE FUNCTION outdate_summary();

-- reproject

-- Operational state: how each tenant's log stands with each witness. `note` is the last checkpoint that it cosigned.
CREATE TABLE cosignatures (
    size bigint NOT NULL,
    asked_at bigint NOT NULL,
    cosigned_at bigint,
    id $name PRIMARY KEY,
    note text,
    state $name NOT NULL,
    detail text
) $clustered;
