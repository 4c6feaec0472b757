-- Format 1, run in the schema of one log. A released migration never changes.
-- The columns that SQLite's format also has mean the same; see ../0001_log.sql.

CREATE TABLE log (
    id        text NOT NULL,
    origin    text,
    head_seq  bigint NOT NULL,
    head_time bigint,
    writing   integer NOT NULL,
    format    integer NOT NULL,
    cluster   text NOT NULL,    -- namespace/name; empty outside a fleet
    writer    text NOT NULL,    -- random, and replaced by each writer that opens the log
    bytes     bigint NOT NULL   -- what the live rows take, as count_bytes estimates it
);

INSERT INTO log VALUES ('', NULL, 0, NULL, 0, 0, '', '', 0);

CREATE TABLE chains (
    retention       smallint PRIMARY KEY,
    dropped_through bigint NOT NULL,
    swept_through   bigint NOT NULL,
    base_link       bytea NOT NULL,
    head_link       bytea NOT NULL
);

INSERT INTO chains
SELECT retention, 0, 0, zeros, zeros
FROM generate_series(0, 1) AS retention, decode(repeat('00', 16), 'hex') AS zeros;

CREATE TABLE names (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    role smallint NOT NULL,
    name text COLLATE "C" NOT NULL,
    uses bigint NOT NULL DEFAULT 0
);

CREATE UNIQUE INDEX names_by_name ON names (role, name);
CREATE INDEX names_unused ON names (id) WHERE uses = 0;

CREATE TABLE events (
    seq       bigint PRIMARY KEY,
    time      bigint NOT NULL,
    type      bigint NOT NULL,
    version   bigint NOT NULL,
    retention smallint NOT NULL,
    subjects  bytea NOT NULL,
    decision  bigint,
    trace     text,
    link      bytea NOT NULL,
    body      bytea NOT NULL
);

CREATE INDEX events_kept_long ON events (seq) WHERE retention = 1;
CREATE INDEX events_by_decision ON events (decision) WHERE decision IS NOT NULL;

CREATE TABLE postings (
    segment   bigint NOT NULL,
    retention smallint NOT NULL,
    name      bigint NOT NULL,
    members   bytea NOT NULL,
    PRIMARY KEY (segment, retention, name)
);

CREATE TABLE checkpoints (
    seq    bigint PRIMARY KEY,
    time   bigint NOT NULL,
    links  bytea NOT NULL,
    digest bytea NOT NULL,
    body   bytea NOT NULL
);

ALTER TABLE checkpoints ALTER body SET STORAGE EXTERNAL;  -- it is compressed already

-- Fencing. The lock on the row makes a takeover wait for a transaction that has passed the check,
-- so the new writer sees all that the old one will ever commit.

CREATE FUNCTION hold_log() RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    held log;
BEGIN
    SELECT * INTO STRICT held FROM log FOR UPDATE;
    IF held.writer IS DISTINCT FROM current_setting('capstan.writer', true) THEN
        RAISE 'the log is append-only, and only for its current writer' USING ERRCODE = 'CP001';
    END IF;
    RETURN held.head_seq;
END $$;

CREATE FUNCTION check_added() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    head bigint := hold_log();
BEGIN
    IF TG_TABLE_NAME = 'events' AND EXISTS (SELECT FROM changed WHERE seq <= head) THEN
        RAISE 'the log is append-only';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION check_dropped() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF EXISTS (SELECT FROM changed JOIN chains USING (retention) WHERE seq > dropped_through) THEN
        RAISE 'the log is append-only';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the log is append-only';
END $$;

CREATE TRIGGER events_are_added_at_the_end_by_the_writer AFTER INSERT ON events
REFERENCING NEW TABLE AS changed EXECUTE FUNCTION check_added();

CREATE TRIGGER checkpoints_are_added_by_the_writer AFTER INSERT ON checkpoints
REFERENCING NEW TABLE AS changed EXECUTE FUNCTION check_added();

CREATE TRIGGER only_retention_deletes_events AFTER DELETE ON events
REFERENCING OLD TABLE AS changed EXECUTE FUNCTION check_dropped();

CREATE TRIGGER events_are_never_updated BEFORE UPDATE OR TRUNCATE ON events
EXECUTE FUNCTION refuse();

CREATE TRIGGER names_are_never_changed BEFORE UPDATE OF id, role, name OR TRUNCATE ON names
EXECUTE FUNCTION refuse();

CREATE TRIGGER checkpoints_are_never_updated BEFORE UPDATE OR TRUNCATE ON checkpoints
EXECUTE FUNCTION refuse();

-- The files of a table do not shrink when rows are deleted, so the size limit needs its own count.
-- The constants stand for a row's header, fixed columns and index entries.

CREATE FUNCTION count_bytes() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    total bigint;
BEGIN
    CASE TG_TABLE_NAME
        WHEN 'events' THEN total := sum(length(body) + length(subjects) + 120) FROM changed;
        WHEN 'names' THEN total := sum(2 * octet_length(name) + 120) FROM changed;
        WHEN 'postings' THEN total := sum(length(members) + 100) FROM changed;
        WHEN 'checkpoints' THEN total := sum(length(body) + 150) FROM changed;
    END CASE;
    UPDATE log SET bytes = bytes + CASE TG_OP WHEN 'INSERT' THEN total ELSE -total END
    WHERE total IS NOT NULL;
    RETURN NULL;
END $$;

DO $$
DECLARE
    counted text;
BEGIN
    FOREACH counted IN ARRAY ARRAY['events', 'names', 'postings', 'checkpoints'] LOOP
        EXECUTE format('CREATE TRIGGER size_grows AFTER INSERT ON %I '
            'REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_bytes()', counted);
        EXECUTE format('CREATE TRIGGER size_shrinks AFTER DELETE ON %I '
            'REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_bytes()', counted);
    END LOOP;
END $$;
