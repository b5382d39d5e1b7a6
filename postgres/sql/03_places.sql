-- Each priority has two lanes, and receive order is (lane, seq). The even lane's floor only rises, so no scan
-- returns to its dead entries. A message that becomes active below that floor, as a retry does, takes the odd lane before it.
CREATE FUNCTION leaseq.lane_for(place leaseq.place, priority smallint, seq bigint, floors bigint[]) RETURNS smallint LANGUAGE sql IMMUTABLE
RETURN CASE place
    WHEN 'active' THEN 2 * priority - (seq < floors[2 * priority])::integer
    WHEN 'blocked' THEN 33
    WHEN 'dead' THEN 34
END;

CREATE FUNCTION leaseq.expiry_for(place leaseq.place, due_at timestamptz, retention bigint) RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN retention > 0 AND place NOT IN ('blocked', 'cancelled') THEN due_at + leaseq.micros(retention) END;

-- Counts n messages into a place, or out of it if n is negative. For those that come in, the
-- last three arguments are their lowest seq, their first end of a lease or a delay, and their first expiry.
CREATE FUNCTION leaseq.tally(INOUT q leaseq.states, place leaseq.place, lane smallint, retrying boolean, n bigint,
    seq bigint = NULL, deadline timestamptz = NULL, expiry timestamptz = NULL) LANGUAGE plpgsql AS $body$
BEGIN
    IF place = 'active' THEN
        IF n > 0 AND (q.lane_counts[lane] = 0 OR seq < q.lane_floors[lane]) THEN
            q.lane_floors[lane] := seq;
        END IF;
        q.lane_counts[lane] := q.lane_counts[lane] + n;
        q.active := q.active + n;
    ELSIF place IN ('leased', 'cancelled') THEN
        IF place = 'leased' THEN q.leased := q.leased + n; ELSE q.cancelled := q.cancelled + n; END IF;
        q.next_lapse := CASE WHEN q.leased + q.cancelled = 0 THEN 'infinity' ELSE least(q.next_lapse, deadline) END;
    ELSIF place = 'delayed' THEN
        q.delayed := q.delayed + n;
        q.retrying := q.retrying + n * retrying::integer;
        q.next_ready := CASE WHEN q.delayed = 0 THEN 'infinity' ELSE least(q.next_ready, deadline) END;
    ELSIF place = 'blocked' THEN
        q.blocked := q.blocked + n;
    ELSE
        q.dead := q.dead + n;
    END IF;
    IF expiry < q.next_expiry THEN
        q.next_expiry := expiry;
    END IF;
END $body$;

-- Stores m, whose place and lane are still the old ones, in a new place. A delay that has ended makes it active.
CREATE FUNCTION leaseq.move(INOUT q leaseq.states, m leaseq.messages, target leaseq.place) LANGUAGE plpgsql AS $body$
DECLARE
    new_lane smallint;
BEGIN
    q := leaseq.tally(q, m.place, m.lane, m.retrying, -1);
    IF target = 'delayed' AND m.ready_at <= q.now THEN
        target := 'active';
    END IF;
    IF target NOT IN ('leased', 'cancelled') THEN
        m.lease_end := NULL;
        m.overtaken := false;
    END IF;
    new_lane := leaseq.lane_for(target, m.priority, m.seq, q.lane_floors);
    m.expires_at := leaseq.expiry_for(target, m.due_at, q.retention);
    UPDATE leaseq.messages SET
        place = target, lane = new_lane, token = m.token, first_at = m.first_at, due_at = m.due_at, ready_at = m.ready_at,
        lease_end = m.lease_end, expires_at = m.expires_at, attempts = m.attempts, snoozes = m.snoozes, lapsed = m.lapsed,
        retrying = m.retrying AND target <> 'active', overtaken = m.overtaken, reason = m.reason
    WHERE seq = m.seq;
    q := leaseq.tally(q, target, new_lane, m.retrying, 1, m.seq, coalesce(m.lease_end, m.ready_at), m.expires_at);
END $body$;

-- Makes a message come due at t, from when its retention counts. A blocked one stays blocked.
CREATE FUNCTION leaseq.schedule(INOUT q leaseq.states, m leaseq.messages, t timestamptz) LANGUAGE plpgsql AS $body$
BEGIN
    m.due_at := t;
    m.ready_at := t;
    q := leaseq.move(q, m, CASE WHEN m.place = 'blocked' THEN m.place ELSE 'delayed' END);
END $body$;

-- Ends a lease at the time t. The message waits for its next attempt, behind any earlier one of its group.
CREATE FUNCTION leaseq.end_lease(INOUT q leaseq.states, m leaseq.messages, t timestamptz) LANGUAGE plpgsql AS $body$
BEGIN
    m.token := NULL;
    IF m.overtaken AND leaseq.has_earlier(q.queue, m.group_key, m.seq) THEN
        q := leaseq.advance_group(leaseq.move(q, m, 'blocked'), m.group_key, 0, t);
    ELSE
        q := leaseq.move(q, m, 'delayed');
    END IF;
END $body$;

-- Ends a lease at the time t, and makes the message dead.
CREATE FUNCTION leaseq.bury(INOUT q leaseq.states, m leaseq.messages, t timestamptz) LANGUAGE plpgsql AS $body$
BEGIN
    m.token := NULL;
    q.dead_lettered := q.dead_lettered + 1;
    q := leaseq.release_keys(leaseq.move(q, m, 'dead'), m.seq, m.dedup_key, NULL, true);
    IF m.group_key IS NOT NULL THEN
        q := leaseq.advance_group(q, m.group_key, CASE WHEN m.overtaken THEN 0 ELSE m.seq END, t);
    END IF;
END $body$;

-- Deletes rows at the time t, or each at its expiry if t is null. The caller adds to the totals.
CREATE FUNCTION leaseq.drop(INOUT q leaseq.states, tids tid[], t timestamptz, keep_window boolean) LANGUAGE plpgsql AS $body$
DECLARE
    r record;
BEGIN
    -- Plain messages are summed up. Each of the others is a row by itself.
    FOR r IN
        WITH gone AS (
            DELETE FROM leaseq.messages WHERE ctid = ANY (tids)
            RETURNING place, lane, retrying, overtaken, group_key, dedup_key, coalesce_key, expires_at,
                CASE WHEN num_nonnulls(group_key, dedup_key, coalesce_key) > 0 THEN seq END AS seq)
        SELECT place, lane, retrying, overtaken, group_key, dedup_key, coalesce_key, seq, count(*) AS n, min(expires_at) AS expires_at
        FROM gone GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
    LOOP
        q := leaseq.tally(q, r.place, r.lane, r.retrying, -r.n);
        CONTINUE WHEN r.seq IS NULL;
        IF num_nonnulls(r.dedup_key, r.coalesce_key) > 0 THEN
            q := leaseq.release_keys(q, r.seq, r.dedup_key, r.coalesce_key, keep_window);
        END IF;
        IF r.group_key IS NOT NULL AND r.place NOT IN ('blocked', 'dead') THEN
            q := leaseq.advance_group(q, r.group_key, CASE WHEN r.overtaken THEN 0 ELSE r.seq END, coalesce(t, r.expires_at));
        END IF;
    END LOOP;
END $body$;
