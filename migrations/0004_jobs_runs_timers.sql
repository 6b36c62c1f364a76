-- The repositories whose jobs the daemon runs.
CREATE TABLE synced (
    repository TEXT PRIMARY KEY,
    -- JSON: what was wrong at the last reading, so that each fault raises one event.
    faults     TEXT NOT NULL DEFAULT '[]'
) STRICT;

-- What an agent file would execute, as it stood at the last `sync` or `start`.
CREATE TABLE approvals (
    repository TEXT NOT NULL REFERENCES synced ON DELETE CASCADE,
    file_id    TEXT NOT NULL COLLATE NOCASE,
    -- JSON: the launch, the caller's variables and the heartbeat's active hours.
    approval   TEXT NOT NULL,
    PRIMARY KEY (repository, file_id)
) STRICT;

CREATE TABLE jobs (
    id         INTEGER PRIMARY KEY,
    repository TEXT NOT NULL REFERENCES synced ON DELETE CASCADE,
    file_id    TEXT NOT NULL COLLATE NOCASE,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    -- JSON: its last good definition.
    definition TEXT NOT NULL,
    next_at    INTEGER,
    last_slot  INTEGER NOT NULL DEFAULT 0,
    -- Heartbeats in a row that found nothing to do or, below zero, that failed.
    streak     INTEGER NOT NULL DEFAULT 0,
    rest_until INTEGER NOT NULL DEFAULT 0,
    UNIQUE (repository, file_id, kind, name)
) STRICT;
CREATE INDEX jobs_by_time ON jobs (next_at);

CREATE TABLE runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    repository TEXT NOT NULL,
    file_id    TEXT NOT NULL COLLATE NOCASE,
    kind       TEXT NOT NULL,
    job        TEXT NOT NULL,
    agent_id   TEXT,
    agent_name TEXT NOT NULL,
    slot       INTEGER,
    -- Its start in seconds, or later if the job's last run has that second: a heartbeat's id.
    serial     INTEGER NOT NULL,
    state      TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER,
    request_id TEXT,
    -- The last attempt that is in the audit file.
    audited    INTEGER NOT NULL DEFAULT -1,
    detail     TEXT,
    answer     TEXT,
    -- JSON, until it ends: all that a restarted daemon needs to go on with it.
    orders     TEXT
) STRICT;
CREATE INDEX runs_by_job ON runs (repository, file_id, kind, job);
CREATE INDEX runs_by_agent ON runs (agent_id, started_at, state);
CREATE INDEX runs_troubled ON runs (started_at) WHERE state IN ('failed', 'timed_out', 'missed', 'expired');
CREATE INDEX runs_by_repository ON runs (repository);
CREATE INDEX runs_under_way ON runs (repository, file_id, kind, job) WHERE ended_at IS NULL;

CREATE VIEW run_events AS
SELECT id, coalesce(agent_id, '') AS agent_id, agent_name,
    json_object('kind', 'run', 'run_id', id, 'job', job, 'state', state) AS change
FROM runs;

CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    SELECT agent_id, agent_name, change FROM run_events WHERE id = new.id;
END;

CREATE TRIGGER run_changed AFTER UPDATE ON runs WHEN new.state != old.state BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    SELECT agent_id, agent_name, change FROM run_events WHERE id = new.id;
END;

CREATE TABLE timers (
    id         INTEGER PRIMARY KEY,
    repository TEXT NOT NULL,
    state      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    run_at     INTEGER NOT NULL,
    -- JSON: its arguments, directory and variables.
    command    TEXT NOT NULL,
    output     TEXT
) STRICT;
CREATE INDEX timers_by_time ON timers (state, run_at);
