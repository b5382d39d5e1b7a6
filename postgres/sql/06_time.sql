-- Returns a lower bound, later than now, on the next end of a lease or on the next expiry. Every finished message leaves a dead
-- index entry ahead of now, and under load there are millions. So this looks at a growing span, and stops after a millisecond.
CREATE FUNCTION leaseq.look_ahead(q leaseq.states, for_lapse boolean) RETURNS timestamptz LANGUAGE plpgsql AS $body$
DECLARE
    give_up timestamptz := clock_timestamp() + interval '1 millisecond';
    span interval := '50 milliseconds';
    since timestamptz := q.now;
    until timestamptz;
    earliest timestamptz;
BEGIN
    LOOP
        until := CASE WHEN span > '1 hour' THEN 'infinity' ELSE since + span END;
        IF for_lapse THEN
            SELECT m.lease_end INTO earliest FROM leaseq.messages m
            WHERE m.queue = q.queue AND m.lease_end > since AND m.lease_end <= until ORDER BY m.lease_end LIMIT 1;
        ELSE
            SELECT m.expires_at INTO earliest FROM leaseq.messages m
            WHERE m.queue = q.queue AND m.expires_at > since AND m.expires_at <= until ORDER BY m.expires_at LIMIT 1;
        END IF;
        IF FOUND OR until = 'infinity' OR clock_timestamp() > give_up THEN
            RETURN coalesce(earliest, until);
        END IF;
        since := until;
        span := span * 3;
    END LOOP;
END $body$;

CREATE FUNCTION leaseq.lapse_leases(INOUT q leaseq.states) LANGUAGE plpgsql AS $body$
DECLARE
    m leaseq.messages;
    n integer := 0;
BEGIN
    FOR m IN
        SELECT * FROM leaseq.messages l WHERE l.queue = q.queue AND l.lease_end BETWEEN q.next_lapse AND q.now
        ORDER BY l.lease_end LIMIT leaseq.step_size()
    LOOP
        n := n + 1;
        IF m.place = 'cancelled' OR m.expires_at <= m.lease_end THEN
            q.expired := q.expired + (m.place = 'leased')::integer;
            q := leaseq.drop(q, ARRAY(SELECT ctid FROM leaseq.messages WHERE seq = m.seq), least(m.expires_at, m.lease_end), true);
            CONTINUE;
        END IF;
        q.lapsed := q.lapsed + 1;
        m.lapsed := true;
        m.snoozes := 0;
        IF q.max_attempts BETWEEN 1 AND m.attempts THEN
            q := leaseq.bury(q, m, m.lease_end);
        ELSE
            q := leaseq.end_lease(q, m, m.lease_end);
        END IF;
    END LOOP;
    IF q.next_lapse <> 'infinity' THEN
        q.next_lapse := CASE WHEN n = leaseq.step_size() THEN m.lease_end ELSE leaseq.look_ahead(q, true) END;
    END IF;
END $body$;

CREATE FUNCTION leaseq.expire_messages(INOUT q leaseq.states) LANGUAGE plpgsql AS $body$
DECLARE
    tids tid[];
    latest timestamptz;
BEGIN
    SELECT array_agg(ctid), max(expires_at) INTO tids, latest FROM (
        SELECT ctid, expires_at FROM leaseq.messages m WHERE m.queue = q.queue AND m.expires_at BETWEEN q.next_expiry AND q.now
        ORDER BY m.expires_at LIMIT leaseq.step_size()) due;
    -- The bound is set first, because a group's next message can lower it again.
    q.next_expiry := CASE WHEN cardinality(tids) = leaseq.step_size() THEN latest ELSE leaseq.look_ahead(q, false) END;
    IF tids IS NOT NULL THEN
        q.expired := q.expired + cardinality(tids);
        q := leaseq.drop(q, tids, NULL, true);
    END IF;
END $body$;

CREATE FUNCTION leaseq.end_delays(INOUT q leaseq.states) LANGUAGE plpgsql AS $body$
DECLARE
    tids tid[];
    latest timestamptz;
    retries bigint;
    r record;
BEGIN
    SELECT array_agg(ctid), max(ready_at), count(*) FILTER (WHERE retrying) INTO tids, latest, retries FROM (
        SELECT ctid, ready_at, retrying FROM leaseq.messages m
        WHERE m.queue = q.queue AND m.place = 'delayed' AND m.ready_at BETWEEN q.next_ready AND q.now
        ORDER BY m.ready_at LIMIT leaseq.step_size()) due;
    FOR r IN
        WITH moved AS (
            UPDATE leaseq.messages SET place = 'active', lane = leaseq.lane_for('active', priority, seq, q.lane_floors), retrying = false
            WHERE ctid = ANY (tids) RETURNING lane, seq)
        SELECT lane, count(*) AS n, min(seq) AS seq FROM moved GROUP BY lane
    LOOP
        q := leaseq.tally(leaseq.tally(q, 'delayed', NULL, false, -r.n), 'active', r.lane, false, r.n, r.seq);
    END LOOP;
    q.retrying := q.retrying - retries;
    q.next_ready := CASE WHEN cardinality(tids) = leaseq.step_size() THEN latest ELSE coalesce(
        (SELECT m.ready_at FROM leaseq.messages m WHERE m.queue = q.queue AND m.place = 'delayed' AND m.ready_at > q.now ORDER BY m.ready_at LIMIT 1),
        'infinity') END;
END $body$;

CREATE FUNCTION leaseq.next_change(q leaseq.states) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN least(q.next_lapse, q.next_expiry, q.next_ready);

-- Takes one step of each kind towards the present. Each change counts as made at its own instant, so the result
-- does not depend on when rounds are made. Lapses go first, because they tell for themselves whether an expiry came sooner.
CREATE FUNCTION leaseq.catch_up(INOUT q leaseq.states) LANGUAGE plpgsql AS $body$
BEGIN
    IF q.next_lapse <= q.now THEN
        q := leaseq.lapse_leases(q);
    END IF;
    IF q.next_expiry <= q.now AND q.next_lapse > q.now THEN
        q := leaseq.expire_messages(q);
    END IF;
    IF q.next_ready <= q.now THEN
        q := leaseq.end_delays(q);
    END IF;
    q.behind := q.behind OR leaseq.next_change(q) <= q.now;
END $body$;
