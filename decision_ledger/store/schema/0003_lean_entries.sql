-- An entry's envelope is two fifths of its bytes, and all of it but the nonce is constant or in its columns already. So
-- a row holds its `data` in `body`, and `events` puts the envelope round that. No name in it has a character that JSON
-- escapes. A row with no `nonce` is older, and has its whole entry in `body`. These bytes are signed: never change them.

ALTER TABLE events RENAME TO entries;

ALTER TABLE entries RENAME COLUMN state TO body;

ALTER TABLE entries ADD COLUMN nonce $name;

-- sqlite
CREATE VIEW events AS SELECT
    originator_version, sequence, time, originator_id, tenant, topic, kind, actor, run_id, idempotency_hash,
    CASE WHEN nonce IS NULL THEN body ELSE CAST(
        '{"specversion":"1.0","id":"' || nonce || '-' || sequence
        || '","source":"urn:ledger:' || (SELECT id FROM ledger) || ':' || tenant
        || '","type":"' || topic || '","subject":"' || originator_id || '","streamversion":' || originator_version
        || ',"sequence":"' || printf('%020d', sequence)
        || '","time":"' || strftime('%Y-%m-%dT%H:%M:%S', time / 1000000, 'unixepoch') || printf('.%06dZ', time % 1000000)
        || '","data":' || body || '}'
    AS blob) END AS state
FROM entries;

-- postgres
CREATE VIEW events AS SELECT
    originator_version, sequence, time, originator_id, tenant, topic, kind, actor, run_id, idempotency_hash,
    CASE WHEN nonce IS NULL THEN body ELSE convert_to(concat(
        '{"specversion":"1.0","id":"', nonce, '-', sequence,
        '","source":"urn:ledger:', (SELECT id FROM ledger), ':', tenant,
        '","type":"', topic, '","subject":"', originator_id, '","streamversion":', originator_version,
        ',"sequence":"', lpad(sequence::text, 20, '0'),
        '","time":"', to_char(timestamp '1970-01-01' + time / 1000000 * interval '1 s', 'YYYY-MM-DD"T"HH24:MI:SS.'),
        lpad((time % 1000000)::text, 6, '0'), 'Z","data":'
    ), 'UTF8') || body || '}'::bytea END AS state
FROM entries;

-- sqlite: the ledger's id is now part of every entry.
CREATE TRIGGER ledger_refuse_update BEFORE UPDATE OF id ON ledger
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- sqlite
CREATE TRIGGER ledger_refuse_delete BEFORE DELETE ON ledger
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- postgres
CREATE TRIGGER ledger_refuse_change BEFORE UPDATE OF id OR DELETE OR TRUNCATE ON ledger
FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

DROP INDEX events_by_kind;

-- Half the log is about decisions, so walking it soon finds those.
CREATE INDEX events_by_kind ON entries (tenant, kind, sequence) WHERE kind <> 'decision';
