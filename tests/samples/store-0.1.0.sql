BEGIN TRANSACTION;
CREATE TABLE _sqlx_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO "_sqlx_migrations" VALUES(1,'agents requests events','2027-01-04 15:39:50',1,X'7A567F167A66321405381570DE27D922B343AADAEEA6C14848EC251ADED372E20729B00BCD43FB50C03D94C8EE62E676',1972381);
INSERT INTO "_sqlx_migrations" VALUES(2,'reminders','2027-01-04 15:39:50',1,X'C951CFBAD8EB7E82D8D7D8515A41FDDA4B388FEDCD628D064B713B11E5248E91F45FD30858A89982DEDD675AB3B54C4D',1162367);
INSERT INTO "_sqlx_migrations" VALUES(3,'mail','2027-01-04 15:39:50',1,X'837CBCCFEF4CBA1260FED35B6A0397B9FE92CF5B4E45E5B753C7DE1662FC00E986730CCC647AB64FDA434FB6164544E4',1191571);
INSERT INTO "_sqlx_migrations" VALUES(4,'jobs runs timers','2027-01-04 15:39:50',1,X'086D2FD43254F568273FA26C3F16902AEB33D741E2343EC0F1D38B255FA5DBCB5B93D9AF10CDCC5E49168A5C715D5C8F',1685595);
INSERT INTO "_sqlx_migrations" VALUES(5,'alerts tokens states','2027-01-04 15:39:50',1,X'91023CFC5C475A8FA84CCB697CCE11C9510C85BF0912802A37D837E6DA7B63B74BFA9C4FD46674188090F167EF24BB21',997673);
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
INSERT INTO "agents" VALUES('68fb9c6536004dc7ac4ac67838881013','old',NULL,NULL,'old@houmao.localhost',1,'{"agent_name":"old","tool":"generic","working_directory":"/","transport":null,"launcher":"sh","launcher_args":[],"env":{},"model":null,"reasoning_level":null,"silence_timeout_seconds":null,"system_prompt":null,"first_prompt":null,"trust":false,"keep_model":false,"resume":null,"mcps":{},"launcher_config":{},"tmux":null}',NULL,0,'{"detached":false,"execution_mode":"tmux_auxiliary_window","gateway_port":45285,"tui_tracking_timings":{"watch_poll_interval_seconds":null,"stability_threshold_seconds":null,"completion_stability_seconds":null,"unknown_to_stalled_timeout_seconds":null,"stale_active_recovery_seconds":null,"final_stable_active_recovery_seconds":null}}','{"state":"stopped","since":"2027-01-04T15:39:53.832Z","evidence":"it was stopped on request","held_by":"not_running","draft_is_ours":false,"dialog":null,"limit":null,"screen":null,"conversation_id":null,"context_left_percent":null}','{"result":"success","turn_id":"req-01a2e15b5fcf73b9880e6b6ad707fa7c","updated_at_utc":"2027-01-04T15:39:53.797Z"}','{"outlook":{"relaunch_at":null,"resume_at":null,"paused_until":null,"alerts":[]}}','{"input_tokens":0,"cached_input_tokens":0,"output_tokens":0}',1799077191589);
CREATE TABLE alerts (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    at         INTEGER NOT NULL DEFAULT (CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER)),
    agent_id   TEXT NOT NULL,
    agent_name TEXT NOT NULL,
    cause      TEXT NOT NULL,
    detail     TEXT NOT NULL
) STRICT;
CREATE TABLE approvals (
    repository TEXT NOT NULL REFERENCES synced ON DELETE CASCADE,
    file_id    TEXT NOT NULL COLLATE NOCASE,
    -- JSON: the launch, the caller's variables and the heartbeat's active hours.
    approval   TEXT NOT NULL,
    PRIMARY KEY (repository, file_id)
) STRICT;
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
INSERT INTO "copies" VALUES('68fb9c6536004dc7ac4ac67838881013',1,0,'inbox',0,0);
INSERT INTO "copies" VALUES('operator',1,1,'sent',1,0);
CREATE TABLE events (
    id         INTEGER PRIMARY KEY,
    at         INTEGER NOT NULL DEFAULT (CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER)),
    agent_id   TEXT NOT NULL,
    agent_name TEXT NOT NULL,
    -- JSON: the fields of the event that depend on its kind.
    change     TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1799077191589,'68fb9c6536004dc7ac4ac67838881013','old','{"state":"starting","since":"2027-01-04T15:39:51.589Z","evidence":"no gateway has looked yet","held_by":"starting","draft_is_ours":false,"dialog":null,"limit":null,"screen":null,"conversation_id":null,"context_left_percent":null,"kind":"activity"}');
INSERT INTO "events" VALUES(2,1799077191620,'68fb9c6536004dc7ac4ac67838881013','old','{"state":"starting","since":"2027-01-04T15:39:51.617Z","evidence":"the CLI is not ready for input yet","held_by":"starting","draft_is_ours":false,"dialog":null,"limit":null,"screen":null,"conversation_id":null,"context_left_percent":null,"kind":"activity"}');
INSERT INTO "events" VALUES(3,1799077191632,'68fb9c6536004dc7ac4ac67838881013','old','{"kind":"request","request_id":"req-01a2e15b5fcf73b9880e6b6ad707fa7c","source":"prompt","state":"queued","delivery":"none"}');
INSERT INTO "events" VALUES(4,1799077192639,'68fb9c6536004dc7ac4ac67838881013','old','{"state":"ready","since":"2027-01-04T15:39:52.638Z","evidence":"the screen is quiet and shows no question","held_by":null,"draft_is_ours":false,"dialog":null,"limit":null,"screen":null,"conversation_id":null,"context_left_percent":null,"kind":"activity"}');
INSERT INTO "events" VALUES(5,1799077192640,'68fb9c6536004dc7ac4ac67838881013','old','{"kind":"request","request_id":"req-01a2e15b5fcf73b9880e6b6ad707fa7c","source":"prompt","state":"delivering","delivery":"none"}');
INSERT INTO "events" VALUES(6,1799077192643,'68fb9c6536004dc7ac4ac67838881013','old','{"kind":"request","request_id":"req-01a2e15b5fcf73b9880e6b6ad707fa7c","source":"prompt","state":"running","delivery":"confirmed"}');
INSERT INTO "events" VALUES(7,1799077192643,'68fb9c6536004dc7ac4ac67838881013','old','{"state":"working","since":"2027-01-04T15:39:52.641Z","evidence":"a prompt is being typed","held_by":"working","draft_is_ours":false,"dialog":null,"limit":null,"screen":null,"conversation_id":null,"context_left_percent":null,"kind":"activity"}');
INSERT INTO "events" VALUES(8,1799077193798,'68fb9c6536004dc7ac4ac67838881013','old','{"kind":"request","request_id":"req-01a2e15b5fcf73b9880e6b6ad707fa7c","source":"prompt","state":"completed","delivery":"confirmed"}');
INSERT INTO "events" VALUES(9,1799077193798,'68fb9c6536004dc7ac4ac67838881013','old','{"state":"ready","since":"2027-01-04T15:39:53.797Z","evidence":"the screen is quiet and shows no question","held_by":null,"draft_is_ours":false,"dialog":null,"limit":null,"screen":null,"conversation_id":null,"context_left_percent":null,"kind":"activity"}');
INSERT INTO "events" VALUES(10,1799077193807,'68fb9c6536004dc7ac4ac67838881013','old','{"kind":"mail"}');
INSERT INTO "events" VALUES(11,1799077193807,'operator','operator','{"kind":"mail"}');
INSERT INTO "events" VALUES(12,1799077193816,'68fb9c6536004dc7ac4ac67838881013','old','{"kind":"reminder","reminder_id":"rem-b9bb8ece28414221"}');
INSERT INTO "events" VALUES(13,1799077193833,'68fb9c6536004dc7ac4ac67838881013','old','{"state":"stopped","since":"2027-01-04T15:39:53.832Z","evidence":"it was stopped on request","held_by":"not_running","draft_is_ours":false,"dialog":null,"limit":null,"screen":null,"conversation_id":null,"context_left_percent":null,"kind":"activity"}');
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
INSERT INTO "messages" VALUES(1,'msg-b2d27c8b6b136c74','msg-b2d27c8b6b136c74',1799077193807,'{"sender":"HOUMAO-operator@houmao.localhost","to":["old@houmao.localhost"],"cc":[],"subject":"A subject","attachments":[],"reply_to":"operator"}','A body','A body');
CREATE TABLE notifiers (
    agent_id   TEXT PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    -- JSON: its settings, and what it has sent.
    state      TEXT NOT NULL
) STRICT;
CREATE TABLE prompts (
    seq  INTEGER PRIMARY KEY REFERENCES requests ON DELETE CASCADE,
    text TEXT NOT NULL
) STRICT;
INSERT INTO "prompts" VALUES(1,'echo kept');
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
INSERT INTO "reminders" VALUES(1,'rem-b9bb8ece28414221','68fb9c6536004dc7ac4ac67838881013',0,0,1799077193816,32472144000000,32472144000000,NULL,NULL,NULL,0,'A title',NULL,'p');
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
INSERT INTO "replies" VALUES('operator','15780-18f79b2d045e970f','7ce316cac88e035a9df95489096aa8f9aa8e7b7e703ac36bbe0a695f8d82fbc3','{"operation":"post","transport":"filesystem","principal_id":"68fb9c6536004dc7ac4ac67838881013","address":"old@houmao.localhost","message":{"message_ref":"msg-b2d27c8b6b136c74","thread_ref":"msg-b2d27c8b6b136c74","created_at_utc":"2027-01-04T15:39:53.807Z","sender":{"address":"HOUMAO-operator@houmao.localhost"},"to":[{"address":"old@houmao.localhost"}],"cc":[],"subject":"A subject","read":false,"unread":true,"answered":false,"archived":false,"box":"inbox","attachments":[],"body_preview":"A body","body_text":null}}');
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
INSERT INTO "requests" VALUES(1,'req-01a2e15b5fcf73b9880e6b6ad707fa7c','68fb9c6536004dc7ac4ac67838881013','15777-18f79b2c82a6c712','prompt','prompt',NULL,'{"completes_draft":true}','completed','confirmed',1799077191631,1799077192641,1799077193797,1,NULL,NULL,NULL,NULL,NULL,NULL,'kept');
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
CREATE TABLE states (
    agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    at       INTEGER NOT NULL,
    state    TEXT NOT NULL,
    PRIMARY KEY (agent_id, at)
) STRICT, WITHOUT ROWID;
INSERT INTO "states" VALUES('68fb9c6536004dc7ac4ac67838881013',1799077192639,'ready');
INSERT INTO "states" VALUES('68fb9c6536004dc7ac4ac67838881013',1799077192643,'working');
INSERT INTO "states" VALUES('68fb9c6536004dc7ac4ac67838881013',1799077193798,'ready');
INSERT INTO "states" VALUES('68fb9c6536004dc7ac4ac67838881013',1799077193833,'stopped');
CREATE TABLE synced (
    repository TEXT PRIMARY KEY,
    -- JSON: what was wrong at the last reading, so that each fault raises one event.
    faults     TEXT NOT NULL DEFAULT '[]'
) STRICT;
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
CREATE TABLE tokens (
    name       TEXT PRIMARY KEY COLLATE NOCASE,
    digest     TEXT NOT NULL,
    read_only  INTEGER NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
INSERT INTO "tokens" VALUES('laptop','171bf78c396bc91b8c55b7961c0496a0ecc3bccdb2ed1d9ecc2ffd699e1d54b8',0,1799077193824);
CREATE TABLE webhook (sent INTEGER NOT NULL) STRICT;
CREATE UNIQUE INDEX agents_by_name ON agents (name) WHERE repository IS NULL;
CREATE UNIQUE INDEX agents_by_file ON agents (repository, file_id);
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
CREATE INDEX reminders_by_rank ON reminders (agent_id, ranking);
CREATE INDEX reminders_by_request ON reminders (request_id) WHERE request_id IS NOT NULL;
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
CREATE INDEX messages_by_time ON messages (created_at);
CREATE INDEX copies_by_state ON copies (mailbox, box, read, answered, message);
CREATE TRIGGER mailbox_removed AFTER DELETE ON agents BEGIN
    DELETE FROM copies WHERE mailbox = old.id;
END;
CREATE TRIGGER last_copy_removed AFTER DELETE ON copies
WHEN NOT EXISTS (SELECT 1 FROM copies WHERE message = old.message) BEGIN
    DELETE FROM messages WHERE seq = old.message;
END;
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
CREATE INDEX jobs_by_time ON jobs (next_at);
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
CREATE INDEX timers_by_time ON timers (state, run_at);
CREATE TRIGGER alert_raised AFTER INSERT ON alerts BEGIN
    INSERT INTO events (agent_id, agent_name, change)
    VALUES (new.agent_id, new.agent_name, json_object('kind', 'alert', 'cause', new.cause, 'detail', new.detail));
END;
CREATE TRIGGER state_changed AFTER UPDATE OF condition ON agents
WHEN new.condition->>'state' != old.condition->>'state' BEGIN
    INSERT INTO states VALUES (new.id, CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER), new.condition->>'state')
    ON CONFLICT DO UPDATE SET state = excluded.state;
    DELETE FROM states WHERE agent_id = new.id
        AND at < (SELECT max(at) FROM states WHERE agent_id = new.id AND at < (unixepoch() - 8 * 86400) * 1000);
END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('messages',1);
COMMIT;
