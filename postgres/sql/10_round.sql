-- Asks SendTx to notify from now on. That fails while a send is open that will not, and the receiver must then poll.
CREATE FUNCTION leaseq.watch_inbox(INOUT q leaseq.states) LANGUAGE plpgsql AS $body$
BEGIN
    IF pg_try_advisory_xact_lock(~q.queue) THEN
        IF NOT EXISTS (SELECT FROM leaseq.inbox WHERE queue = q.queue) THEN -- one may have committed since the round began
            q.watchers := q.watchers | leaseq.inbox_bit();
        END IF;
    END IF;
END $body$;

-- Tells the waiting processes if the round has brought what one of them waits for, and adds what the caller's will wait for.
-- The bits are: 1, a message; 2, room; 4, the queue to be drained; 8, the queue to be empty; 16, a notice from SendTx.
-- A notice clears them all, and each process that goes on waiting sets its own again. So a busy queue sends few notices, and one that nobody waits for none.
-- While the inbox is busy, receivers poll it, which lets the senders' transactions share their commits.
CREATE FUNCTION leaseq.wake_watchers(INOUT q leaseq.states, before leaseq.states, awaited integer, inbox_is_busy boolean) LANGUAGE plpgsql AS $body$
DECLARE
    present integer := (q.active > 0 AND NOT q.paused)::integer
        + 4 * (q.active + q.leased + q.retrying = 0 AND q.cancelled * q.blocked = 0)::integer
        + 8 * (leaseq.stored(q) = q.dead)::integer;
    missing integer := awaited & ~present;
BEGIN
    IF (q.watchers & present) > 0
        OR inbox_is_busy AND leaseq.watches_inbox(q.watchers)
        OR q.watchers > 0 AND leaseq.next_change(q) < q.alarm
        OR (q.watchers & 2) > 0 AND (q.deleted, q.removed, q.expired, q.dead, q.max_messages) <> (before.deleted, before.removed, before.expired, before.dead, before.max_messages)
    THEN
        PERFORM pg_notify('leaseq', q.queue || ' ' || before.version + 1);
        q.watchers := 0;
    END IF;
    IF missing > 0 THEN
        q.watchers := q.watchers | missing;
        -- An alarm that is ahead stays, since others sleep until then. Most new leases end after it, and so need no notice.
        q.alarm := least(leaseq.next_change(q), CASE WHEN q.alarm > q.now THEN q.alarm ELSE q.now + interval '30 seconds' END);
        IF (missing & 1) > 0 AND NOT leaseq.watches_inbox(q.watchers) AND NOT inbox_is_busy THEN
            q := leaseq.watch_inbox(q);
        END IF;
    END IF;
END $body$;

-- Serves all the calls that have gathered in one process: deletes, other changes, sends and leases, in that order.
-- The arguments of a step that has no calls are null. The results are null for a step that must wait until the queue has caught up.
--
-- It commits by itself, and returns only then, so a client that stalls can never hold the lock.
CREATE PROCEDURE leaseq.round(
    queue_id bigint, awaited integer, new_token bigint, lease_token bigint,
    delete_seqs bigint[], delete_tokens bigint[],
    verbs text[], change_seqs bigint[], change_tokens bigint[], numbers bigint[], reasons bytea[],
    batch_sizes integer[], batch_flags integer[], delays bigint[], unix_times bigint[], priorities smallint[],
    group_keys bytea[], dedup_keys bytea[], coalesce_keys bytea[], attribute_sets bytea[], bodies bytea[], plain_size bigint,
    lease_counts integer[], visibilities bigint[], suspects text[], delete_leases integer[],
    OUT state bytea, OUT delete_outcomes integer[], OUT change_outcomes text[], OUT refused bytea[],
    OUT seqs bigint[], OUT holders bigint[], OUT needs integer[],
    OUT leased bytea[], OUT leased_counts integer[], OUT met_suspects boolean[]) LANGUAGE plpgsql AS $body$
DECLARE
    q leaseq.states;
    before leaseq.states;
    r record;
    ignored text;
    needs_admission boolean;
    allowance bigint;
    must_flush boolean;
    inbox_is_busy boolean := false;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN -- the snapshot must be taken after the lock
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    ignored := leaseq.pin_plans() || set_config('synchronous_commit', 'off', true) || set_config('lock_timeout', '10s', true) || pg_advisory_xact_lock(queue_id)::text;
    q := leaseq.state_of(queue_id);
    q.behind := false;
    before := q;

    IF leaseq.next_change(q) <= q.now THEN
        q := leaseq.catch_up(q);
    END IF;
    IF q.oldest_lingering + leaseq.micros(q.dedup_window) + interval '1 second' <= q.now THEN
        q := leaseq.sweep_keys(q, leaseq.step_size());
    END IF;
    IF NOT q.behind AND EXISTS (SELECT FROM leaseq.inbox WHERE queue = queue_id) THEN
        q := leaseq.take_inbox(q);
        inbox_is_busy := q.sent > before.sent + 1;
    END IF;

    IF delete_seqs IS NOT NULL THEN
        r := leaseq.delete(q, delete_seqs, delete_tokens);
        q := r.q;
        delete_outcomes := r.outcomes;
        IF 0 < ANY (delete_outcomes) THEN -- a delete that fails takes back the receive that came with it
            FOR i IN 1 .. cardinality(delete_outcomes) LOOP
                CONTINUE WHEN delete_outcomes[i] = 0 OR delete_leases[i] = 0;
                lease_counts[delete_leases[i]] := lease_counts[delete_leases[i]] - 1;
            END LOOP;
        END IF;
    END IF;

    IF verbs IS NOT NULL THEN
        FOR i IN 1 .. cardinality(verbs) LOOP
            r := leaseq.change(q, verbs[i], change_seqs[i], change_tokens[i], numbers[i], reasons[i], new_token);
            q := r.q;
            change_outcomes[i] := r.outcome;
            refused[i] := r.refused;
        END LOOP;
        IF NOT q.behind THEN
            q := leaseq.catch_up(q); -- a lease that was cut to nothing lapses at once
        END IF;
    END IF;

    needs_admission := q.max_messages > 0 OR dedup_keys IS NOT NULL OR coalesce_keys IS NOT NULL;
    IF bodies IS NOT NULL AND NOT (needs_admission AND q.behind) THEN
        FOR i IN 1 .. cardinality(bodies) LOOP
            seqs[i] := nextval('leaseq.seq');
        END LOOP;
        IF needs_admission THEN
            r := leaseq.admit(q, batch_sizes, batch_flags, seqs, NULL, dedup_keys, coalesce_keys);
            q := r.q;
            holders := r.holders;
            needs := r.needs;
            awaited := awaited | 2 * (0 < ANY (needs))::integer;
        END IF;
        IF plain_size > 0 AND holders IS NULL THEN
            q := leaseq.store_plain(q, seqs, priorities[1], plain_size, attribute_sets, bodies);
        ELSE
            q := leaseq.store(q, new_token, seqs, coalesce(holders, seqs), NULL, delays, unix_times, priorities,
                group_keys, dedup_keys, coalesce_keys, attribute_sets, bodies);
        END IF;
    END IF;

    IF lease_counts IS NOT NULL AND q.active > 0 AND NOT q.paused AND NOT q.behind THEN
        allowance := greatest(1, (8 << 20) / q.largest); -- bounds the reply
        FOR i IN 1 .. cardinality(lease_counts) LOOP
            r := leaseq.lease(q, least(lease_counts[i], allowance), q.now + leaseq.micros(visibilities[i]), lease_token, suspects[i]);
            q := r.q;
            leased := leased || r.leased;
            leased_counts[i] := coalesce(cardinality(r.leased), 0);
            met_suspects[i] := r.met_suspect IS TRUE;
            allowance := allowance - leased_counts[i];
            EXIT WHEN allowance = 0 OR q.active = 0;
        END LOOP;
    END IF;

    must_flush := verbs IS NOT NULL OR NOT q *= before;
    IF q.watchers | awaited > 0 THEN
        q := leaseq.wake_watchers(q, before, awaited, inbox_is_busy);
    END IF;
    IF must_flush OR NOT q *= before THEN
        q.version := before.version + 1;
        WITH old AS (DELETE FROM leaseq.states WHERE queue = queue_id AND version = before.version)
        INSERT INTO leaseq.states SELECT q.*;
    END IF;
    q.lane_counts := NULL; -- the client has no use for these
    q.lane_floors := NULL;
    state := record_send(q);

    -- This commit releases the lock without waiting for the disk, so other processes' rounds can share the wait.
    -- The next one waits, as the server's settings say, and so covers this one: setval writes to the log, which makes it do so.
    IF must_flush THEN
        IF NOT has_sequence_privilege('leaseq.flush'::regclass, 'UPDATE') THEN -- after the commit it would be too late to refuse
            RAISE 'the role needs the UPDATE privilege on the sequence flush' USING ERRCODE = 'insufficient_privilege';
        END IF;
        COMMIT;
        ignored := setval('leaseq.flush', 1);
    END IF;
END $body$;
