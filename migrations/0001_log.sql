-- Format 1. A released migration never changes: logs are recognised by this exact schema.

CREATE TABLE log (
    id        TEXT NOT NULL,
    origin    TEXT,              -- in an export, the id of the log it was cut from
    head_seq  INTEGER NOT NULL,
    head_time INTEGER,
    writing   INTEGER NOT NULL   -- 1 from open to close, while events may be in the WAL alone
) STRICT;

INSERT INTO log VALUES ('', NULL, 0, NULL, 0);

CREATE TABLE chains (
    retention       INTEGER PRIMARY KEY,
    dropped_through INTEGER NOT NULL,  -- events up to here are no longer part of the log
    swept_through   INTEGER NOT NULL,  -- and up to here their rows are gone
    base_link       BLOB NOT NULL,     -- link of the last event dropped
    head_link       BLOB NOT NULL
) STRICT;

INSERT INTO chains VALUES
    (0, 0, 0, zeroblob(16), zeroblob(16)),
    (1, 0, 0, zeroblob(16), zeroblob(16));

CREATE TABLE names (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so readers may cache
    role INTEGER NOT NULL,                   -- 0 subject, 1 prefix of subjects, 2 event type
    name TEXT NOT NULL,
    uses INTEGER NOT NULL DEFAULT 0          -- rows of postings that refer to it
) STRICT;

CREATE UNIQUE INDEX names_by_name ON names (role, name);
CREATE INDEX names_unused ON names (id) WHERE uses = 0;

CREATE TABLE events (
    seq       INTEGER PRIMARY KEY,
    time      INTEGER NOT NULL,  -- microseconds since 1970, UTC
    type      INTEGER NOT NULL,  -- names.id
    version   INTEGER NOT NULL,
    retention INTEGER NOT NULL,  -- 0 observation, 1 decision
    subjects  BLOB NOT NULL,     -- MessagePack array of names.id
    decision  INTEGER,
    trace     TEXT,
    link      BLOB NOT NULL,
    body      BLOB NOT NULL
) STRICT;

CREATE INDEX events_kept_long ON events (seq) WHERE retention = 1;
CREATE INDEX events_by_decision ON events (decision) WHERE decision IS NOT NULL;

CREATE TABLE postings (
    segment   INTEGER NOT NULL,
    retention INTEGER NOT NULL,
    name      INTEGER NOT NULL,
    members   BLOB NOT NULL,     -- which events of the segment have the name
    PRIMARY KEY (segment, retention, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE checkpoints (
    seq    INTEGER PRIMARY KEY,
    time   INTEGER NOT NULL,
    links  BLOB NOT NULL,        -- both chains as of seq
    digest BLOB NOT NULL,
    body   BLOB NOT NULL         -- one zstd frame
) STRICT;

CREATE TRIGGER events_are_never_updated BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER events_are_added_at_the_end BEFORE INSERT ON events
WHEN NEW.seq <= (SELECT head_seq FROM log)
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER only_retention_deletes_events BEFORE DELETE ON events
WHEN OLD.seq > (SELECT dropped_through FROM chains WHERE retention = OLD.retention)
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER names_are_never_changed BEFORE UPDATE OF id, role, name ON names
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE TRIGGER checkpoints_are_never_updated BEFORE UPDATE ON checkpoints
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
