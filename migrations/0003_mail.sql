CREATE TABLE messages (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    ref         TEXT NOT NULL UNIQUE,
    thread_ref  TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    -- JSON: sender, recipients, subject and attachments.
    envelope    TEXT NOT NULL,
    preview     TEXT NOT NULL,
    -- Last, so that reading the rest does not page through it.
    body        TEXT NOT NULL
) STRICT;

CREATE INDEX messages_by_time ON messages (created_at);

-- A message as one mailbox has it. Its sender has a copy too.
CREATE TABLE copies (
    -- An agent's id, or `operator`.
    mailbox  TEXT NOT NULL,
    message  INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    is_sent  INTEGER NOT NULL,
    box      TEXT NOT NULL,
    read     INTEGER NOT NULL,
    answered INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (message, mailbox, is_sent)
) STRICT, WITHOUT ROWID;

CREATE INDEX copies_by_state ON copies (mailbox, box, read, answered, message);

CREATE TRIGGER mailbox_removed AFTER DELETE ON agents BEGIN
    DELETE FROM copies WHERE mailbox = old.id;
END;

CREATE TRIGGER last_copy_removed AFTER DELETE ON copies
WHEN NOT EXISTS (SELECT 1 FROM copies WHERE message = old.message) BEGIN
    DELETE FROM messages WHERE seq = old.message;
END;

CREATE TABLE notifiers (
    agent_id   TEXT PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    -- JSON: its settings, and what it has sent.
    state      TEXT NOT NULL
) STRICT;

CREATE TRIGGER replies_removed AFTER DELETE ON agents BEGIN
    DELETE FROM replies WHERE agent_id = old.id;
END;

CREATE TRIGGER copy_added AFTER INSERT ON copies BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    VALUES (new.mailbox, coalesce((SELECT name FROM agents WHERE id = new.mailbox), new.mailbox), '{"kind":"mail"}');
END;

CREATE TRIGGER copy_changed AFTER UPDATE ON copies BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    VALUES (new.mailbox, coalesce((SELECT name FROM agents WHERE id = new.mailbox), new.mailbox), '{"kind":"mail"}');
END;
