CREATE TABLE alerts (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    at         INTEGER NOT NULL DEFAULT (CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER)),
    agent_id   TEXT NOT NULL,
    agent_name TEXT NOT NULL,
    cause      TEXT NOT NULL,
    detail     TEXT NOT NULL
) STRICT;

CREATE TRIGGER alert_raised AFTER INSERT ON alerts BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    VALUES (new.agent_id, new.agent_name, json_object('kind', 'alert', 'cause', new.cause, 'detail', new.detail));
END;

-- One row while a webhook is set: the last alert that it has had.
CREATE TABLE webhook (sent INTEGER NOT NULL) STRICT;

CREATE TABLE tokens (
    name       TEXT PRIMARY KEY COLLATE NOCASE,
    digest     TEXT NOT NULL,
    read_only  INTEGER NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

-- Each agent's states, for the timeline. A change drops those that ended over 8 days ago.
CREATE TABLE states (
    agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    at       INTEGER NOT NULL,
    state    TEXT NOT NULL,
    PRIMARY KEY (agent_id, at)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER state_changed AFTER UPDATE OF condition ON agents
WHEN new.condition->>'state' != old.condition->>'state' BEGIN
    INSERT INTO states VALUES (new.id, CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER), new.condition->>'state')
    ON CONFLICT DO UPDATE SET state = excluded.state;
    DELETE FROM states WHERE agent_id = new.id
        AND at < (SELECT max(at) FROM states WHERE agent_id = new.id AND at < (unixepoch() - 8 * 86400) * 1000);
END;
