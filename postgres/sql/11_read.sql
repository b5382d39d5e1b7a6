-- These take no lock. The client makes a round first, so that the queue has caught up. They are
-- STABLE so that each sees one snapshot, in which the lower bounds agree with the messages.

CREATE FUNCTION leaseq.bounds_of(queue_id bigint, OUT q leaseq.states) LANGUAGE plpgsql STABLE AS $body$
DECLARE
    ignored text := leaseq.pin_plans();
BEGIN
    SELECT * INTO q FROM leaseq.states s WHERE s.queue = queue_id ORDER BY s.version DESC LIMIT 1;
END $body$;

-- Returns the first n messages of a place that come after a position: (time, priority, seq) for leased and
-- delayed ones, (priority, seq) for active ones, and seq for the others. It returns fewer if they are large.
CREATE FUNCTION leaseq.list(queue_id bigint, listed leaseq.place, only_retrying boolean, unix_time bigint, after_priority smallint, after_seq bigint, n bigint)
RETURNS SETOF bytea LANGUAGE plpgsql STABLE AS $body$
DECLARE
    q leaseq.states := leaseq.bounds_of(queue_id);
    after_time timestamptz := leaseq.from_unix(unix_time);
    returned bigint;
    last_lane integer := coalesce(leaseq.lane_for(listed, 16::smallint, 0, array_fill(0, ARRAY[32])), 0);
BEGIN
    n := least(n, greatest(1, (8 << 20) / q.largest));
    IF listed = 'leased' THEN
        RETURN QUERY SELECT leaseq.pack(m) FROM leaseq.messages m
        WHERE m.queue = queue_id AND m.lease_end IS NOT NULL AND m.place = 'leased'
            AND (m.lease_end, m.priority, m.seq) > (greatest(after_time, q.next_lapse - leaseq.micros(1)), after_priority, after_seq)
        ORDER BY m.lease_end, m.priority, m.seq LIMIT n;
    ELSIF only_retrying THEN -- the test of the place is worded so as not to match the other index
        RETURN QUERY SELECT leaseq.pack(m) FROM leaseq.messages m
        WHERE m.queue = queue_id AND m.retrying AND m.place <> 'blocked'
            AND (m.ready_at, m.priority, m.seq) > (greatest(after_time, q.next_ready - leaseq.micros(1)), after_priority, after_seq)
        ORDER BY m.ready_at, m.priority, m.seq LIMIT n;
    ELSIF listed = 'delayed' THEN
        RETURN QUERY SELECT leaseq.pack(m) FROM leaseq.messages m
        WHERE m.queue = queue_id AND m.place = 'delayed'
            AND (m.ready_at, m.priority, m.seq) > (greatest(after_time, q.next_ready - leaseq.micros(1)), after_priority, after_seq)
        ORDER BY m.ready_at, m.priority, m.seq LIMIT n;
    END IF;
    FOR this_lane IN CASE WHEN listed = 'active' THEN greatest(1, 2 * after_priority - 1) ELSE greatest(1, last_lane) END .. last_lane LOOP
        CONTINUE WHEN n = 0 OR q.lane_counts[this_lane] = 0;
        RETURN QUERY SELECT leaseq.pack(m) FROM leaseq.messages m
        WHERE m.queue = queue_id AND m.lane <= this_lane AND (m.lane, m.seq) > (this_lane, greatest(q.lane_floors[this_lane] - 1,
            CASE WHEN listed <> 'active' OR this_lane <= 2 * after_priority THEN after_seq ELSE 0 END))
        ORDER BY m.lane, m.seq LIMIT n;
        GET DIAGNOSTICS returned = ROW_COUNT;
        n := n - returned;
    END LOOP;
END $body$;

CREATE FUNCTION leaseq.get(queue_id bigint, message_seq bigint) RETURNS SETOF bytea LANGUAGE plpgsql STABLE AS $body$
DECLARE
    ignored text := leaseq.pin_plans();
BEGIN
    RETURN QUERY SELECT leaseq.pack(m) FROM leaseq.messages m WHERE m.seq = message_seq AND m.queue = queue_id AND m.place <> 'cancelled';
END $body$;

-- Returns the earliest time since which a message has been active. No message is ready before it is sent, so
-- the scan of a lane can stop at one that was sent later than that. Without delays, that is the first.
CREATE FUNCTION leaseq.oldest_active(queue_id bigint, OUT oldest timestamptz) LANGUAGE plpgsql STABLE AS $body$
DECLARE
    q leaseq.states := leaseq.bounds_of(queue_id);
    unread bigint;
    n bigint;
    from_seq bigint;
    last_sent timestamptz;
BEGIN
    FOR this_lane IN 1 .. 32 LOOP
        unread := q.lane_counts[this_lane];
        from_seq := q.lane_floors[this_lane];
        n := 1;
        WHILE unread > 0 LOOP
            SELECT least(oldest, min(ready_at)), max(sent_at), max(seq) + 1 INTO oldest, last_sent, from_seq FROM (
                SELECT m.seq, m.sent_at, m.ready_at FROM leaseq.messages m
                WHERE m.queue = queue_id AND m.lane IS NOT NULL AND (m.lane, m.seq) >= (this_lane, from_seq)
                ORDER BY m.lane, m.seq LIMIT least(n, unread)) next_in_lane;
            EXIT WHEN last_sent >= oldest;
            unread := unread - n;
            n := n * 4;
        END LOOP;
    END LOOP;
END $body$;

CREATE FUNCTION leaseq.dead_seqs(queue_id bigint) RETURNS SETOF bigint LANGUAGE plpgsql STABLE AS $body$
DECLARE
    ignored text := leaseq.pin_plans();
BEGIN
    RETURN QUERY SELECT m.seq FROM leaseq.messages m WHERE m.queue = queue_id AND m.lane > 33 ORDER BY m.lane, m.seq;
END $body$;
