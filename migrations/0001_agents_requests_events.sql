-- Times are milliseconds since 1970, in UTC.

CREATE TABLE agents (
    id           TEXT PRIMARY KEY,
    name         TEXT NOT NULL COLLATE NOCASE,
    repository   TEXT,
    file_id      TEXT COLLATE NOCASE,
    mail_address TEXT NOT NULL UNIQUE COLLATE NOCASE,
    -- How many times it has been launched.
    epoch        INTEGER NOT NULL,
    -- JSON: what it was launched with.
    launch       TEXT NOT NULL,
    -- JSON: its pane and process, until they have been cleaned up.
    run          TEXT,
    -- Someone else started its CLI.
    adopted      INTEGER NOT NULL,
    -- JSON: as in the API.
    gateway      TEXT NOT NULL,
    condition    TEXT NOT NULL,
    last_turn    TEXT NOT NULL,
    -- JSON: backoffs, the budget and the alerts that hold.
    care         TEXT NOT NULL DEFAULT '{"outlook":{"relaunch_at":null,"resume_at":null,"paused_until":null,"alerts":[]}}',
    -- JSON: the sum over all its requests, pruned ones too.
    tokens       TEXT NOT NULL DEFAULT '{"input_tokens":0,"cached_input_tokens":0,"output_tokens":0}',
    created_at   INTEGER NOT NULL
) STRICT;

CREATE UNIQUE INDEX agents_by_name ON agents (name) WHERE repository IS NULL;
CREATE UNIQUE INDEX agents_by_file ON agents (repository, file_id);

CREATE TABLE requests (
    -- The order of acceptance, which is the order of delivery.
    seq             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    agent_id        TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    idempotency_key TEXT,
    kind            TEXT NOT NULL,
    source          TEXT NOT NULL,
    origin          TEXT,
    -- JSON: the conversation and the model that it asks for.
    manner          TEXT NOT NULL,
    state           TEXT NOT NULL,
    delivery        TEXT NOT NULL DEFAULT 'none',
    created_at      INTEGER NOT NULL,
    submitted_at    INTEGER,
    ended_at        INTEGER,
    turn_index      INTEGER,
    exit_code       INTEGER,
    input_tokens    INTEGER,
    cached_input_tokens INTEGER,
    output_tokens   INTEGER,
    cost_usd        REAL,
    detail          TEXT,
    answer          TEXT
) STRICT;

CREATE INDEX requests_by_agent ON requests (agent_id);
CREATE INDEX requests_by_state ON requests (agent_id, state);
CREATE INDEX requests_by_turn ON requests (agent_id, turn_index) WHERE turn_index IS NOT NULL;
CREATE INDEX requests_by_end ON requests
    (agent_id, ended_at, state, input_tokens, cached_input_tokens, output_tokens, cost_usd) WHERE ended_at IS NOT NULL;
CREATE INDEX requests_failed ON requests (ended_at) WHERE state = 'failed';
CREATE INDEX requests_in_budget ON requests (agent_id, submitted_at)
    WHERE source IN ('reminder', 'mail', 'schedule', 'heartbeat');
CREATE UNIQUE INDEX requests_by_key ON requests (agent_id, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Apart from its request, so that a change of state does not rewrite a large prompt.
CREATE TABLE prompts (
    seq  INTEGER PRIMARY KEY REFERENCES requests ON DELETE CASCADE,
    text TEXT NOT NULL
) STRICT;

-- Triggers write the events, so that no change is committed without its event.
CREATE TABLE events (
    id         INTEGER PRIMARY KEY,
    at         INTEGER NOT NULL DEFAULT (CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER)),
    agent_id   TEXT NOT NULL,
    agent_name TEXT NOT NULL,
    -- JSON: the fields of the event that depend on its kind.
    change     TEXT NOT NULL
) STRICT;

CREATE TRIGGER events_rotate AFTER INSERT ON events WHEN new.id % 1000 = 0 BEGIN
    DELETE FROM events WHERE id <= new.id - 100000;
END;

CREATE TRIGGER agent_added AFTER INSERT ON agents BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    VALUES (new.id, new.name, json_set(new.condition, '$.kind', 'activity'));
END;

CREATE TRIGGER agent_changed AFTER UPDATE ON agents 
WHEN new.condition != old.condition OR new.care->'outlook' != old.care->'outlook' OR new.tokens != old.tokens BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    VALUES (new.id, new.name, json_set(new.condition, '$.kind', 'activity'));
END;

CREATE TRIGGER agent_removed AFTER DELETE ON agents BEGIN
    INSERT INTO events (agent_id, agent_name, change) VALUES (old.id, old.name, '{"kind":"removed"}');
END;

CREATE VIEW request_events AS
SELECT seq, agent_id, name AS agent_name, json_object(
    'kind', 'request', 'request_id', requests.id, 'source', source, 'state', state, 'delivery', delivery
) AS change
FROM requests JOIN agents ON agents.id = agent_id;

CREATE TRIGGER request_added AFTER INSERT ON requests BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    SELECT agent_id, agent_name, change FROM request_events WHERE seq = new.seq;
END;

CREATE TRIGGER request_changed AFTER UPDATE ON requests
WHEN new.state != old.state OR new.delivery != old.delivery BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    SELECT agent_id, agent_name, change FROM request_events WHERE seq = new.seq;
END;

CREATE TRIGGER tokens_counted AFTER UPDATE ON requests
WHEN (new.input_tokens, new.output_tokens, new.cost_usd) IS NOT (old.input_tokens, old.output_tokens, old.cost_usd) BEGIN
    UPDATE agents SET tokens = json_object(
        'input_tokens', (tokens->>'input_tokens') + new.input_tokens - coalesce(old.input_tokens, 0),
        'cached_input_tokens', (tokens->>'cached_input_tokens') + new.cached_input_tokens - coalesce(old.cached_input_tokens, 0),
        'output_tokens', (tokens->>'output_tokens') + new.output_tokens - coalesce(old.output_tokens, 0),
        'total_cost_usd', coalesce(coalesce(tokens->>'total_cost_usd', 0) + new.cost_usd - coalesce(old.cost_usd, 0), tokens->>'total_cost_usd')
    ) WHERE id = new.agent_id;
END;
