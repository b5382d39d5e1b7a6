-- A suspect's last lease lapsed, and it has one attempt left. Three snoozes clear it.
CREATE FUNCTION leaseq.is_suspect(lapsed boolean, snoozes smallint, attempts integer, max_attempts bigint) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN lapsed AND snoozes < 3 AND max_attempts BETWEEN 1 AND attempts + 1::bigint;

-- Leases up to n messages, and returns their rows, in no order. suspects is 'any', 'refuse' or 'only'.
CREATE FUNCTION leaseq.lease(INOUT q leaseq.states, n bigint, until timestamptz, new_token bigint, suspects text,
    OUT leased bytea[], OUT met_suspect boolean) LANGUAGE plpgsql AS $body$
DECLARE
    tids tid[];
    first_suspect integer;
    got record;
    r record;
BEGIN
    FOR this_lane IN 1 .. 32 LOOP
        CONTINUE WHEN q.lane_counts[this_lane] = 0;
        IF suspects = 'only' THEN
            CONTINUE WHEN this_lane % 2 = 0; -- a message that has been leased is below the even lane's floor
            tids := ARRAY(
                SELECT ctid FROM leaseq.messages m
                WHERE m.queue = q.queue AND (m.lane, m.seq) >= (this_lane, q.lane_floors[this_lane]) AND m.lane <= this_lane
                    AND leaseq.is_suspect(m.lapsed, m.snoozes, m.attempts, q.max_attempts)
                ORDER BY m.lane, m.seq LIMIT n);
        ELSE
            SELECT array_agg(ctid), array_position(array_agg(suspect), true) INTO tids, first_suspect FROM (
                SELECT ctid, leaseq.is_suspect(m.lapsed, m.snoozes, m.attempts, q.max_attempts) AS suspect FROM leaseq.messages m
                WHERE m.queue = q.queue AND m.lane IS NOT NULL AND (m.lane, m.seq) >= (this_lane, q.lane_floors[this_lane])
                ORDER BY m.lane, m.seq LIMIT least(n, q.lane_counts[this_lane])) first_in_lane;
            IF first_suspect IS NOT NULL AND suspects = 'refuse' THEN
                met_suspect := true;
                tids := tids[: first_suspect - 1];
            END IF;
        END IF;

        WITH changed AS (
            UPDATE leaseq.messages m SET place = 'leased', lane = NULL, token = new_token, lease_end = until,
                attempts = least(attempts, 2147483646) + 1, first_at = coalesce(first_at, q.now)
            WHERE ctid = ANY (tids) RETURNING seq, coalesce_key IS NOT NULL AS coalesces, leaseq.pack(m) AS packed)
        SELECT count(*) AS n, max(seq) AS last_seq, array_agg(packed) AS packed, array_agg(seq) FILTER (WHERE coalesces) AS coalescing
        INTO got FROM changed;
        IF got.coalescing IS NOT NULL THEN
            FOR r IN SELECT seq, coalesce_key FROM leaseq.messages WHERE seq = ANY (got.coalescing) LOOP
                q := leaseq.release_keys(q, r.seq, NULL, r.coalesce_key, false);
            END LOOP;
        END IF;
        IF got.n > 0 THEN
            q := leaseq.tally(leaseq.tally(q, 'active', this_lane::smallint, false, -got.n), 'leased', NULL, false, got.n, NULL, until);
            q.received := q.received + got.n;
            q.follow_ups := q.follow_ups + got.n;
            IF suspects <> 'only' THEN
                q.lane_floors[this_lane] := got.last_seq + 1;
            END IF;
            leased := leased || got.packed;
            n := n - got.n;
        END IF;
        EXIT WHEN n = 0 OR q.active = 0 OR met_suspect;
    END LOOP;
END $body$;

-- A receipt is good until the end of its lease, or of the delay that its send had.
CREATE FUNCTION leaseq.is_held(token bigint, lease_end timestamptz, ready_at timestamptz, given bigint, now timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN token = given AND coalesce(lease_end, ready_at) > now;

-- Deletes the messages that the receipts are good for, and returns the outcome for each: 0, deleted; 1, stale; 2, cancelled.
-- No receipt may be given twice.
CREATE FUNCTION leaseq.delete(INOUT q leaseq.states, seqs bigint[], tokens bigint[], OUT outcomes integer[]) LANGUAGE plpgsql AS $body$
DECLARE
    tids tid[];
    deleted bigint;
BEGIN
    SELECT array_agg(held.ctid), count(*) FILTER (WHERE held.place <> 'cancelled'),
        array_agg(CASE WHEN held.place IS NULL THEN 1 WHEN held.place = 'cancelled' THEN 2 ELSE 0 END)
    INTO tids, deleted, outcomes
    FROM (SELECT unnest(seqs), unnest(tokens)) AS receipt (seq, token) LEFT JOIN LATERAL (
        SELECT m.ctid, m.place FROM leaseq.messages m
        WHERE m.seq = receipt.seq AND m.queue = q.queue AND leaseq.is_held(m.token, m.lease_end, m.ready_at, receipt.token, q.now)
        LIMIT 1) held ON true;
    q.deleted := q.deleted + deleted;
    q := leaseq.drop(q, tids, q.now, true);
END $body$;
