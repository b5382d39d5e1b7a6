-- Only a round changes a queue, and it holds that queue's lock. So the functions below are a
-- sequential state machine. Most take the queue's state as q, and return it changed.

CREATE TABLE leaseq.leaseq_migrations (
    version    integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE leaseq.queues (
    id   bigint PRIMARY KEY, -- random; it is in every message's ID, and is the key of the queue's advisory lock
    name text NOT NULL UNIQUE
);

-- One row for each queue. The version is in the key so that the newest row is found at once,
-- however many dead ones vacuum has yet to remove. The client reads the columns by position.
CREATE TABLE leaseq.states (
    queue   bigint NOT NULL,
    version bigint NOT NULL DEFAULT 0,
    now     timestamptz NOT NULL DEFAULT '-infinity', -- of the round

    -- The settings. 0 means none, and durations are in microseconds.
    max_messages bigint NOT NULL DEFAULT 0,
    max_attempts bigint NOT NULL DEFAULT 0,
    retention    bigint NOT NULL DEFAULT 0,
    dedup_window bigint NOT NULL DEFAULT 0,

    -- The number of messages in each place.
    active    bigint NOT NULL DEFAULT 0,
    leased    bigint NOT NULL DEFAULT 0,
    cancelled bigint NOT NULL DEFAULT 0,
    delayed   bigint NOT NULL DEFAULT 0,
    blocked   bigint NOT NULL DEFAULT 0,
    dead      bigint NOT NULL DEFAULT 0,
    retrying  bigint NOT NULL DEFAULT 0, -- of the delayed

    sent          bigint NOT NULL DEFAULT 0,
    duplicates    bigint NOT NULL DEFAULT 0,
    received      bigint NOT NULL DEFAULT 0,
    lapsed        bigint NOT NULL DEFAULT 0,
    released      bigint NOT NULL DEFAULT 0,
    deleted       bigint NOT NULL DEFAULT 0,
    dead_lettered bigint NOT NULL DEFAULT 0,
    redriven      bigint NOT NULL DEFAULT 0,
    removed       bigint NOT NULL DEFAULT 0,
    expired       bigint NOT NULL DEFAULT 0,
    retried       bigint NOT NULL DEFAULT 0,
    snoozed       bigint NOT NULL DEFAULT 0,

    -- Lower bounds on the next change of each kind. Scans start there, past the dead index entries.
    next_lapse  timestamptz NOT NULL DEFAULT 'infinity',
    next_ready  timestamptz NOT NULL DEFAULT 'infinity',
    next_expiry timestamptz NOT NULL DEFAULT 'infinity',

    alarm    timestamptz NOT NULL DEFAULT '-infinity', -- every waiting process will make a round by then
    paused   boolean NOT NULL DEFAULT false,
    behind   boolean NOT NULL DEFAULT false, -- the round has left some catching up for the next
    watchers integer NOT NULL DEFAULT 0,     -- what processes wait for; see wake_watchers

    oldest_lingering timestamptz NOT NULL DEFAULT 'infinity', -- a lower bound on the sent_at of lingering keys
    follow_ups       bigint NOT NULL DEFAULT 0,               -- see admit
    largest          bigint NOT NULL DEFAULT 1,               -- an upper bound on a message's bytes

    -- For each lane of active messages: how many there are, and a lower bound on their seqs.
    lane_counts bigint[] NOT NULL DEFAULT array_fill(0, ARRAY[32]),
    lane_floors bigint[] NOT NULL DEFAULT array_fill(0, ARRAY[32]),

    PRIMARY KEY (queue, version)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);

-- A cancelled message is gone, but its lease still holds up its group.
CREATE TYPE leaseq.place AS ENUM ('active', 'leased', 'cancelled', 'delayed', 'blocked', 'dead');

CREATE SEQUENCE leaseq.seq;   -- the send order, so it must have no cache
CREATE SEQUENCE leaseq.flush; -- see round

-- A lease gives each row a second entry in the primary key, which leaves room for that.
CREATE TABLE leaseq.messages (
    queue      bigint NOT NULL,
    seq        bigint PRIMARY KEY WITH (fillfactor = 48),
    token      bigint,               -- a receipt is this and the seq
    sent_at    timestamptz NOT NULL,
    first_at   timestamptz,          -- of the first attempt that counts
    due_at     timestamptz NOT NULL, -- retention counts from here
    ready_at   timestamptz NOT NULL, -- the end of its latest delay
    lease_end  timestamptz,          -- null unless it is leased or cancelled
    expires_at timestamptz,          -- null unless its retention is running
    place      leaseq.place NOT NULL,
    attempts   integer NOT NULL DEFAULT 0,
    priority   smallint NOT NULL,
    lane       smallint,                       -- see lane_for
    snoozes    smallint NOT NULL DEFAULT 0,    -- since the last lapse, up to 3
    lapsed     boolean NOT NULL DEFAULT false, -- its last failure was a lapse, so reason is out of date
    retrying   boolean NOT NULL DEFAULT false, -- it waits between two attempts
    overtaken  boolean NOT NULL DEFAULT false, -- an earlier message has joined its group during this lease

    -- These are bytes because text cannot hold every Go string.
    group_key    bytea,
    dedup_key    bytea,
    coalesce_key bytea,
    reason       bytea,
    attributes   bytea,
    body         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000, vacuum_index_cleanup = on, vacuum_truncate = off);

-- A message is in exactly one of the first three.
CREATE INDEX messages_in_lane  ON leaseq.messages (queue, lane, seq) WHERE lane IS NOT NULL;
CREATE INDEX messages_leased   ON leaseq.messages (queue, lease_end, priority, seq) WHERE lease_end IS NOT NULL;
CREATE INDEX messages_delayed  ON leaseq.messages (queue, ready_at, priority, seq) WHERE place = 'delayed';
CREATE INDEX messages_retrying ON leaseq.messages (queue, ready_at, priority, seq) WHERE retrying;
CREATE INDEX messages_in_group ON leaseq.messages (queue, group_key, seq) WHERE group_key IS NOT NULL AND place <> 'dead';
CREATE INDEX messages_expiring ON leaseq.messages (queue, expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE leaseq.keys (
    queue     bigint NOT NULL,
    holder    bigint NOT NULL,      -- a seq
    sent_at   timestamptz NOT NULL, -- the holder's
    lingering boolean NOT NULL,     -- the holder is gone or dead, so only the dedup window keeps the key
    is_dedup  boolean NOT NULL,     -- or else it is a coalesce key
    key       bytea NOT NULL,
    PRIMARY KEY (queue, is_dedup, key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000, vacuum_truncate = off);

CREATE INDEX keys_lingering ON leaseq.keys (queue, sent_at) WHERE lingering;

-- Sends from callers' own transactions. They take no lock, so an open transaction
-- holds up nothing. Each round begins by moving the committed ones to the queue.
CREATE TABLE leaseq.inbox (
    queue        bigint NOT NULL,
    seq          bigint NOT NULL,
    sent_at      timestamptz NOT NULL,
    ready_at     timestamptz NOT NULL,
    priority     smallint NOT NULL,
    group_key    bytea,
    dedup_key    bytea,
    coalesce_key bytea,
    attributes   bytea,
    body         bytea, -- null for a duplicate, which is only counted
    PRIMARY KEY (queue, seq)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);

CREATE INDEX inbox_dedup_keys    ON leaseq.inbox (queue, dedup_key) WHERE dedup_key IS NOT NULL;
CREATE INDEX inbox_coalesce_keys ON leaseq.inbox (queue, coalesce_key) WHERE coalesce_key IS NOT NULL;
