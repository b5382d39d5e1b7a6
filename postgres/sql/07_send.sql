-- Decides which messages are stored, and takes their keys. They come in batches of the given sizes, each stored whole or not at all.
-- A batch's flags are: 1, it may not wait; 2, it is from a handler; 4, other senders wait before it; 8, it needs no room.
--
-- An entry of holders is the message's own seq if it is to be stored, another's if it is a duplicate, and 0 if its
-- batch found no room. An entry of needs is the room that such a batch needs, and 0 for the others.
CREATE FUNCTION leaseq.admit(INOUT q leaseq.states, sizes integer[], flags integer[], seqs bigint[], sent_ats timestamptz[],
    dedup_keys bytea[], coalesce_keys bytea[], OUT holders bigint[], OUT needs integer[]) LANGUAGE plpgsql AS $body$
DECLARE
    first integer;
    last integer := 0;
    room bigint := q.max_messages - leaseq.stored(q);
    others_wait boolean := false;
    need integer;
    fits boolean;
BEGIN
    holders := seqs;
    FOR batch IN 1 .. cardinality(sizes) LOOP
        first := last + 1;
        last := last + sizes[batch];
        need := sizes[batch];
        FOR i IN first .. last LOOP
            CONTINUE WHEN dedup_keys[i] IS NULL AND coalesce_keys[i] IS NULL;
            holders[i] := coalesce(leaseq.holder_of(q, true, dedup_keys[i]), leaseq.holder_of(q, false, coalesce_keys[i]), seqs[i]);
            IF holders[i] = seqs[i] THEN
                PERFORM leaseq.take_keys(q.queue, seqs[i], coalesce(sent_ats[i], q.now), dedup_keys[i], coalesce_keys[i]);
            ELSE
                need := need - 1;
            END IF;
        END LOOP;

        fits := q.max_messages = 0 OR need = 0 OR flags[batch] & 8 > 0 OR need <= room AND NOT others_wait AND flags[batch] & 4 = 0;
        IF NOT fits AND flags[batch] & 2 > 0 THEN
            -- Only handlers can make room, so theirs never wait. If one may fail instead, leased messages take
            -- no room, and each lease is good for one follow-up, up to twice the capacity.
            q.follow_ups := least(q.follow_ups, q.leased);
            fits := flags[batch] & 1 = 0 OR need <= greatest(room + q.leased, least(q.follow_ups, room + q.max_messages));
            q.follow_ups := greatest(0, q.follow_ups - need * fits::integer);
        END IF;

        needs[batch] := need * (NOT fits)::integer;
        IF fits THEN
            room := room - need;
            q.duplicates := q.duplicates + sizes[batch] - need;
            CONTINUE;
        END IF;
        others_wait := others_wait OR flags[batch] & 1 = 0 AND need <= q.max_messages - q.dead;
        FOR i IN first .. last LOOP
            q := leaseq.release_keys(q, seqs[i], dedup_keys[i], coalesce_keys[i], false);
            holders[i] := 0;
        END LOOP;
    END LOOP;
END $body$;

CREATE FUNCTION leaseq.largest_with(q leaseq.states, size bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN greatest(size, CASE WHEN leaseq.stored(q) = 0 THEN 1 ELSE q.largest END);

-- Stores the messages that are their own holders. A delayed one gets the token, for its receipt.
CREATE FUNCTION leaseq.store(INOUT q leaseq.states, new_token bigint, seqs bigint[], holders bigint[], sent_ats timestamptz[], delays bigint[], unix_times bigint[],
    priorities smallint[], group_keys bytea[], dedup_keys bytea[], coalesce_keys bytea[], attribute_sets bytea[], bodies bytea[]) LANGUAGE plpgsql AS $body$
DECLARE
    r record;
BEGIN
    FOR r IN
        WITH added AS (
            INSERT INTO leaseq.messages (queue, seq, token, sent_at, due_at, ready_at, expires_at, place, priority, lane,
                group_key, dedup_key, coalesce_key, attributes, body)
            SELECT q.queue, seq, CASE WHEN due > q.now THEN new_token END, coalesce(sent_at, q.now), due, due,
                leaseq.expiry_for(place, due, q.retention), place, priority, leaseq.lane_for(place, priority, seq, q.lane_floors),
                group_key, dedup_key, coalesce_key, attributes, body
            FROM (
                SELECT *, leaseq.deadline(q.now, delay, unix_time) AS due, CASE
                    WHEN group_key IS NOT NULL THEN leaseq.place 'blocked'
                    WHEN leaseq.deadline(q.now, delay, unix_time) > q.now THEN 'delayed'
                    ELSE 'active' END AS place
                FROM (SELECT unnest(seqs), unnest(holders), unnest(sent_ats), unnest(delays), unnest(unix_times), unnest(priorities),
                    unnest(group_keys), unnest(dedup_keys), unnest(coalesce_keys), unnest(attribute_sets), unnest(bodies))
                    AS given (seq, holder, sent_at, delay, unix_time, priority, group_key, dedup_key, coalesce_key, attributes, body)
                WHERE seq = holder OFFSET 0) placed
            RETURNING place, lane, group_key, seq, ready_at, expires_at, octet_length(body) + coalesce(octet_length(attributes), 0) AS size)
        SELECT place, lane, group_key, count(*) AS n, min(seq) AS seq, min(ready_at) AS ready_at, min(expires_at) AS expires_at, max(size) AS size
        FROM added GROUP BY 1, 2, 3
        ORDER BY group_key NULLS FIRST -- a group's head takes its lane by floors that must include the others
    LOOP
        q.largest := leaseq.largest_with(q, r.size);
        q.sent := q.sent + r.n;
        q := leaseq.tally(q, r.place, r.lane, false, r.n, r.seq, r.ready_at, r.expires_at);
        IF r.group_key IS NOT NULL THEN
            q := leaseq.join_group(q, r.group_key, r.seq);
        END IF;
    END LOOP;
END $body$;

-- Does the job of store in less than half the time, for the usual round: its messages share one
-- priority, and have no delay, group or key. size is the bytes of the largest.
CREATE FUNCTION leaseq.store_plain(INOUT q leaseq.states, seqs bigint[], their_priority smallint, size bigint, attribute_sets bytea[], bodies bytea[]) LANGUAGE plpgsql AS $body$
DECLARE
    their_lane smallint := leaseq.lane_for('active', their_priority, seqs[1], q.lane_floors);
    expiry timestamptz := leaseq.expiry_for('active', q.now, q.retention);
BEGIN
    INSERT INTO leaseq.messages (queue, seq, sent_at, due_at, ready_at, expires_at, place, priority, lane, attributes, body)
    SELECT q.queue, unnest(seqs), q.now, q.now, q.now, expiry, 'active', their_priority, their_lane, unnest(attribute_sets), unnest(bodies);
    q.largest := leaseq.largest_with(q, size);
    q.sent := q.sent + cardinality(seqs);
    q := leaseq.tally(q, 'active', their_lane, false, cardinality(seqs), seqs[1], NULL, expiry);
END $body$;

-- Moves one step of committed sends from the inbox to the queue.
CREATE FUNCTION leaseq.take_inbox(INOUT q leaseq.states) LANGUAGE plpgsql AS $body$
DECLARE
    tids tid[];
    waiting bigint;
    s record;
    admitted record;
BEGIN
    -- The bound on bytes keeps the arrays well within their limit of 1 GB.
    SELECT array_agg(ctid) FILTER (WHERE bytes_before < 8 << 20), count(*) INTO tids, waiting FROM (
        SELECT ctid, coalesce(sum(octet_length(body) + coalesce(octet_length(attributes), 0))
            OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) - octet_length(body) - coalesce(octet_length(attributes), 0), 0) AS bytes_before
        FROM leaseq.inbox WHERE queue = q.queue ORDER BY seq LIMIT leaseq.step_size()) oldest;
    q.behind := q.behind OR waiting > cardinality(tids) OR waiting = leaseq.step_size();

    WITH taken AS (DELETE FROM leaseq.inbox WHERE ctid = ANY (tids) RETURNING *)
    SELECT count(*)::integer AS n, array_agg(seq) AS seqs, array_agg(sent_at) AS sent_ats,
        array_agg((extract(epoch FROM ready_at) * 1000000)::bigint) AS unix_times, array_agg(priority) AS priorities,
        array_agg(group_key) AS group_keys, array_agg(dedup_key) AS dedup_keys, array_agg(coalesce_key) AS coalesce_keys,
        array_agg(attributes) AS attribute_sets, array_agg(body) AS bodies
    INTO s FROM (SELECT * FROM taken WHERE body IS NOT NULL ORDER BY seq) in_order;
    q.duplicates := q.duplicates + cardinality(tids) - s.n;

    admitted := leaseq.admit(q, ARRAY[s.n], ARRAY[8], s.seqs, s.sent_ats, s.dedup_keys, s.coalesce_keys);
    q := leaseq.store(admitted.q, NULL, s.seqs, admitted.holders, s.sent_ats, array_fill(0::bigint, ARRAY[s.n]), s.unix_times,
        s.priorities, s.group_keys, s.dedup_keys, s.coalesce_keys, s.attribute_sets, s.bodies);
END $body$;

-- Such a transaction sees the queue as it was, so it may not drop a message for what it sees.
CREATE FUNCTION leaseq.has_old_snapshot() RETURNS boolean LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') IN ('repeatable read', 'serializable');

-- Returns the seq of the message, in the queue or in the inbox, that holds a key. It is for callers without the lock, so
-- it does not count a holder that has expired or died since the last round.
-- It is STABLE so that it reads one snapshot, since a round can move the holder from the inbox to the queue.
CREATE FUNCTION leaseq.visible_holder_of(q leaseq.states, dedup boolean, wanted bytea, OUT holder bigint) LANGUAGE plpgsql STABLE AS $body$
BEGIN
    holder := leaseq.holder_of(q, dedup, wanted);
    IF holder IS NOT NULL THEN
        PERFORM FROM leaseq.messages m WHERE m.seq = holder AND m.sent_at + leaseq.micros(q.dedup_window * dedup::integer) <= q.now
            AND least(m.expires_at, CASE WHEN q.max_attempts BETWEEN 1 AND m.attempts THEN m.lease_end END) <= q.now;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;
    IF current_setting('transaction_isolation') = 'serializable' THEN
        holder := NULL; -- senders that read the inbox would abort each other
    ELSIF dedup THEN
        SELECT i.seq INTO holder FROM leaseq.inbox i WHERE i.queue = q.queue AND i.dedup_key >= wanted AND i.dedup_key <= wanted ORDER BY i.dedup_key LIMIT 1;
    ELSE
        SELECT i.seq INTO holder FROM leaseq.inbox i WHERE i.queue = q.queue AND i.coalesce_key >= wanted AND i.coalesce_key <= wanted ORDER BY i.coalesce_key LIMIT 1;
    END IF;
END $body$;

-- See wake_watchers for the other bits.
CREATE FUNCTION leaseq.inbox_bit() RETURNS integer LANGUAGE sql IMMUTABLE
RETURN 16;

CREATE FUNCTION leaseq.watches_inbox(watchers integer) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (watchers & leaseq.inbox_bit()) > 0;

-- Transactions that notify commit one at a time, server-wide, so a send does so only if a receiver counts on it; see watch_inbox.
-- Otherwise it holds a shared lock to its end, by which a receiver knows not to. An old snapshot cannot tell, and so notifies.
CREATE FUNCTION leaseq.must_notify(q leaseq.states) RETURNS boolean LANGUAGE plpgsql AS $body$
BEGIN
    IF leaseq.watches_inbox(q.watchers) OR leaseq.has_old_snapshot() OR NOT pg_try_advisory_xact_lock_shared(~q.queue) THEN
        RETURN true;
    END IF;
    RETURN leaseq.watches_inbox((leaseq.state_of(q.queue)).watchers); -- a receiver may have come just before the lock
END $body$;

-- Sends a message in the caller's transaction. The result is its seq, or that of the message that holds its
-- key, and null if there is no room or the client must first catch up. A lack of room is no SQL error, which would abort the transaction.
-- stored_now is null until the client has caught up. needs_round says that the inbox was not counted, so a round should empty it soon.
CREATE FUNCTION leaseq.send_in_transaction(queue_id bigint, from_handler boolean, may_fail boolean, delay bigint, unix_time bigint, priority smallint,
    group_key bytea, dedup_key bytea, coalesce_key bytea, attributes bytea, body bytea, stored_now bigint,
    OUT result bigint, OUT duplicate boolean, OUT capacity bigint, OUT used bigint, OUT needs_round boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $body$
DECLARE
    q leaseq.states := leaseq.state_of(queue_id);
    new_seq bigint := nextval('leaseq.seq');
BEGIN
    capacity := q.max_messages;
    used := 0;
    duplicate := false;
    needs_round := false;
    IF stored_now IS NULL AND leaseq.next_change(q) <= q.now
        AND coalesce(leaseq.holder_of(q, true, dedup_key), leaseq.holder_of(q, false, coalesce_key)) IS NOT NULL
    THEN
        RETURN; -- only a round can tell whether a blocked holder has had its turn and expired
    END IF;
    IF dedup_key IS NOT NULL THEN
        result := leaseq.visible_holder_of(q, true, dedup_key);
    END IF;
    IF result IS NOT NULL AND NOT leaseq.has_old_snapshot() THEN
        INSERT INTO leaseq.inbox VALUES (queue_id, new_seq, q.now, q.now, priority);
        duplicate := true;
        RETURN;
    END IF;

    -- The holder of a coalesce key may be received before this transaction commits, and then would not see
    -- its changes. So the message is kept in any case, and is merged only if the key is still held after the commit.
    IF result IS NULL AND coalesce_key IS NOT NULL THEN
        result := leaseq.visible_holder_of(q, false, coalesce_key);
    END IF;
    duplicate := result IS NOT NULL;
    IF capacity > 0 AND NOT duplicate AND (may_fail OR NOT from_handler) THEN
        IF leaseq.has_old_snapshot() AND stored_now IS NOT NULL THEN
            used := stored_now;
        ELSIF current_setting('transaction_isolation') = 'serializable' THEN
            used := leaseq.stored(q);
            needs_round := true;
        ELSE -- in one statement, since a round moves messages from one count to the other
            used := (SELECT leaseq.stored(s) FROM leaseq.states s WHERE s.queue = queue_id ORDER BY s.version DESC LIMIT 1)
                + (SELECT count(*) FROM leaseq.inbox i WHERE i.queue = queue_id AND i.body IS NOT NULL);
        END IF;
        IF used >= capacity + q.leased * from_handler::integer THEN
            RETURN;
        END IF;
    END IF;
    INSERT INTO leaseq.inbox VALUES (queue_id, new_seq, q.now, leaseq.deadline(q.now, delay, unix_time), priority,
        group_key, dedup_key, coalesce_key, attributes, body);
    result := coalesce(result, new_seq);
    IF leaseq.must_notify(q) THEN
        PERFORM pg_notify('leaseq', queue_id::text);
    END IF;
END $body$;
