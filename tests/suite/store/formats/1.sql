-- A database of format 1, in SQLite's spelling. Never edit it: users have ones like it.
CREATE TABLE weir_schema (version BIGINT PRIMARY KEY);
INSERT INTO weir_schema VALUES (1);

CREATE TABLE weir_entries (
    namespace TEXT NOT NULL,
    log TEXT NOT NULL,
    seq BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    writer BIGINT NOT NULL,
    owner_uid TEXT,
    owner_name TEXT,
    written_at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    data BLOB,
    PRIMARY KEY (namespace, log, seq)
);
CREATE INDEX weir_entries_by_owner ON weir_entries (namespace, owner_uid) WHERE owner_uid IS NOT NULL;

CREATE TABLE weir_runs (
    namespace TEXT NOT NULL,
    uid TEXT NOT NULL,
    name TEXT NOT NULL,
    claimer BIGINT,
    epoch BIGINT NOT NULL,
    cancel BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    finished_at BIGINT,
    expires_at BIGINT,
    artifacts TEXT,
    object TEXT NOT NULL,
    status TEXT NOT NULL,
    PRIMARY KEY (namespace, uid)
);
CREATE UNIQUE INDEX weir_runs_claimed ON weir_runs (namespace, name) WHERE claimer IS NOT NULL;
CREATE INDEX weir_runs_by_name ON weir_runs (name, created_at, written_at);
CREATE INDEX weir_runs_by_age ON weir_runs (created_at, written_at);
CREATE INDEX weir_runs_by_expiry ON weir_runs (namespace, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX weir_runs_cancelling ON weir_runs (namespace, uid) WHERE cancel = 1 AND finished_at IS NULL;

INSERT INTO weir_entries VALUES
    ('default', 'golden', 0, 1, 11, 'golden', 'ticket-17', 1, 'plain', X'6669727374'),
    ('default', 'golden', 1, 2, 22, 'golden', 'ticket-17', 1, 'fence', NULL),
    ('default', 'golden', 2, 2, 22, 'golden', 'ticket-17', 1, 'lz4', X'06000000607365636f6e64'),
    ('default', 'blob/0123456789abcdef0123456789abcdef', 0, 0, 33, 'golden', 'ticket-17', 1, 'chunk', X'050000005074'),
    ('default', 'blob/0123456789abcdef0123456789abcdef', 1, 0, 33, 'golden', 'ticket-17', 1, 'chunk', X'68697264'),
    ('default', 'golden', 3, 2, 22, 'golden', 'ticket-17', 1, 'pointer', X'7b2277656972426c6f62223a312c226964223a223031323334353637383961626364656630313233343536373839616263646566222c226368756e6b73223a322c22736861323536223a2237643866343965643165396161626533643532396439386662623565343264653239306233316433306335663532663162643333626139363932636437383333227d');
INSERT INTO weir_runs VALUES (
    'default', 'golden', 'ticket-17', 44, 2, 1, 1, 1, NULL, NULL, NULL,
    '{"apiVersion":"weir.dev/v1alpha1","kind":"Run","metadata":{"name":"ticket-17","uid":"golden"},"spec":{"flowRef":{"name":"triage"}}}',
    '{"phase":"Waiting","epoch":1}'
);
