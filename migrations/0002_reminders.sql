CREATE TABLE reminders (
    -- The order of creation, which settles a tie in rank.
    seq              INTEGER PRIMARY KEY,
    id               TEXT NOT NULL UNIQUE,
    agent_id         TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    ranking          INTEGER NOT NULL,
    paused           INTEGER NOT NULL,
    created_at       INTEGER NOT NULL,
    -- The due time that the last create or update set. Repeats keep in step with it.
    anchor           INTEGER NOT NULL,
    due_at           INTEGER NOT NULL,
    interval_seconds REAL,
    last_started_at  INTEGER,
    -- The request that is delivering it.
    request_id       TEXT,
    -- Attempts in a row that submitted nothing.
    failures         INTEGER NOT NULL DEFAULT 0,
    title            TEXT NOT NULL,
    -- A prompt if this is null, and otherwise keys.
    ensure_enter     INTEGER,
    text             TEXT NOT NULL
) STRICT;

CREATE INDEX reminders_by_rank ON reminders (agent_id, ranking);
CREATE INDEX reminders_by_request ON reminders (request_id) WHERE request_id IS NOT NULL;

-- The replies of routes that store something other than a request, by Idempotency-Key.
CREATE TABLE replies (
    -- Or `operator`.
    agent_id        TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    -- Of the call's body.
    digest          TEXT NOT NULL,
    -- JSON.
    reply           TEXT NOT NULL,
    PRIMARY KEY (agent_id, idempotency_key)
) STRICT;

CREATE TRIGGER reminder_added AFTER INSERT ON reminders BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    SELECT id, name, json_object('kind', 'reminder', 'reminder_id', new.id) FROM agents WHERE id = new.agent_id;
END;

CREATE TRIGGER reminder_changed AFTER UPDATE ON reminders BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    SELECT id, name, json_object('kind', 'reminder', 'reminder_id', new.id) FROM agents WHERE id = new.agent_id;
END;

CREATE TRIGGER reminder_removed AFTER DELETE ON reminders BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    SELECT id, name, json_object('kind', 'reminder', 'reminder_id', old.id) FROM agents WHERE id = old.agent_id;
END;
