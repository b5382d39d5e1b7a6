-- Makes a call that takes a receipt. The outcome is 'ok', 'stale', 'cancelled' or 'not a lease'.
CREATE FUNCTION leaseq.change_by_receipt(INOUT q leaseq.states, verb text, message_seq bigint, given_token bigint, duration bigint, new_reason bytea,
    new_token bigint, OUT outcome text) LANGUAGE plpgsql AS $body$
DECLARE
    until timestamptz := q.now + leaseq.micros(duration);
    m leaseq.messages;
BEGIN
    SELECT * INTO m FROM leaseq.messages
    WHERE seq = message_seq AND queue = q.queue AND leaseq.is_held(token, lease_end, ready_at, given_token, q.now);
    outcome := CASE WHEN NOT FOUND THEN 'stale' WHEN m.place = 'cancelled' THEN 'cancelled'
        WHEN m.place <> 'leased' AND verb <> 'change visibility' THEN 'not a lease' ELSE 'ok' END;

    IF outcome IN ('stale', 'not a lease') THEN
        RETURN;
    ELSIF verb = 'change visibility' THEN
        IF outcome = 'ok' THEN
            m.token := new_token;
        END IF;
        IF m.lease_end IS NULL THEN
            q := leaseq.schedule(q, m, until);
        ELSE
            m.lease_end := until;
            q := leaseq.move(q, m, m.place);
        END IF;
    ELSIF outcome = 'cancelled' THEN
        q := leaseq.drop(q, ARRAY(SELECT ctid FROM leaseq.messages WHERE seq = m.seq), q.now, false);
    ELSIF verb IN ('release', 'snooze') THEN
        m.attempts := m.attempts - 1;
        m.first_at := CASE WHEN m.attempts > 0 THEN m.first_at END;
        IF verb = 'release' THEN
            q.released := q.released + 1;
        ELSE
            q.snoozed := q.snoozed + 1;
            m.snoozes := least(m.snoozes + 1, 3);
            m.retrying := true;
            m.ready_at := until;
        END IF;
        q := leaseq.end_lease(q, m, q.now);
    ELSE
        m.lapsed := false;
        m.reason := new_reason;
        q.largest := greatest(q.largest, octet_length(new_reason));
        IF verb = 'dead letter' OR q.max_attempts BETWEEN 1 AND m.attempts THEN
            q := leaseq.bury(q, m, q.now);
        ELSE
            q.retried := q.retried + 1;
            m.retrying := true;
            m.ready_at := until;
            q := leaseq.end_lease(q, m, q.now);
        END IF;
    END IF;
END $body$;

-- Makes an operator's change to one message. The outcome is 'ok' or 'not found', or else the message is returned as refused.
CREATE FUNCTION leaseq.change_by_id(INOUT q leaseq.states, verb text, message_seq bigint, unix_time bigint, OUT outcome text, OUT refused bytea) LANGUAGE plpgsql AS $body$
DECLARE
    m leaseq.messages;
BEGIN
    outcome := 'ok';
    SELECT * INTO m FROM leaseq.messages WHERE seq = message_seq AND queue = q.queue AND place <> 'cancelled';
    IF NOT FOUND THEN
        outcome := 'not found';
    ELSIF m.place = 'leased' AND verb = 'cancel' THEN
        q.removed := q.removed + 1;
        q := leaseq.release_keys(leaseq.move(q, m, 'cancelled'), m.seq, m.dedup_key, m.coalesce_key, false);
    ELSIF m.place = 'leased' OR verb = 'reschedule' AND m.place = 'dead' OR verb = 'redrive' AND m.place <> 'dead' THEN
        outcome := 'refused';
        m.body := '';
        m.attributes := NULL;
        refused := leaseq.pack(m);
    ELSIF verb IN ('remove', 'cancel') THEN
        q.removed := q.removed + 1;
        q := leaseq.drop(q, ARRAY(SELECT ctid FROM leaseq.messages WHERE seq = m.seq), q.now, false);
    ELSIF verb = 'reschedule' THEN
        m.token := CASE WHEN m.ready_at > q.now THEN m.token END; -- a receipt that has lapsed stays stale
        q := leaseq.schedule(q, m, leaseq.deadline(q.now, 0, unix_time));
    ELSE
        q := leaseq.redrive(q, m);
    END IF;
END $body$;

-- Gives a dead message a fresh start. It takes its dedup key back, unless a later message has that now.
CREATE FUNCTION leaseq.redrive(INOUT q leaseq.states, m leaseq.messages) LANGUAGE plpgsql AS $body$
BEGIN
    q.redriven := q.redriven + 1;
    m.attempts := 0;
    m.first_at := NULL;
    m.lapsed := false;
    m.reason := NULL;
    IF m.dedup_key IS NOT NULL AND coalesce(leaseq.holder_of(q, true, m.dedup_key), m.seq) = m.seq THEN
        PERFORM leaseq.take_keys(q.queue, m.seq, m.sent_at, m.dedup_key, NULL);
    END IF;
    IF m.group_key IS NULL THEN
        q := leaseq.schedule(q, m, q.now);
    ELSE
        m.ready_at := q.now;
        q := leaseq.join_group(leaseq.move(q, m, 'blocked'), m.group_key, m.seq);
    END IF;
END $body$;

CREATE FUNCTION leaseq.purge(INOUT q leaseq.states) LANGUAGE plpgsql AS $body$
BEGIN
    DELETE FROM leaseq.messages WHERE queue = q.queue AND lane IS NOT NULL;
    DELETE FROM leaseq.messages WHERE queue = q.queue AND lease_end IS NOT NULL;
    DELETE FROM leaseq.messages WHERE queue = q.queue AND place = 'delayed';
    DELETE FROM leaseq.keys WHERE queue = q.queue;
    q.removed := q.removed + leaseq.stored(q);
    SELECT 0, 0, 0, 0, 0, 0, 0, array_fill(0, ARRAY[32]), 'infinity', 'infinity', 'infinity', 'infinity'
    INTO q.active, q.leased, q.cancelled, q.delayed, q.blocked, q.dead, q.retrying, q.lane_counts, q.next_lapse, q.next_ready, q.next_expiry, q.oldest_lingering;
END $body$;

-- Changes one setting. A new retention applies at once, so it rewrites every message of the queue.
CREATE FUNCTION leaseq.configure(INOUT q leaseq.states, setting text, value bigint) LANGUAGE plpgsql AS $body$
BEGIN
    IF setting = 'max messages' THEN
        q.max_messages := value;
    ELSIF setting = 'max attempts' THEN
        q.max_attempts := value;
    ELSIF setting = 'dedup window' AND value <> q.dedup_window THEN
        q := leaseq.sweep_keys(q, NULL); -- or a longer window would bring them back
        q.dedup_window := value;
    ELSIF setting = 'retention' AND value <> q.retention THEN
        q.retention := value;
        UPDATE leaseq.messages SET expires_at = leaseq.expiry_for(place, greatest(due_at, q.now - leaseq.micros(value)), value)
        WHERE queue = q.queue AND place NOT IN ('blocked', 'cancelled');
        q.next_expiry := CASE WHEN value > 0 THEN q.now ELSE 'infinity' END;
    END IF;
END $body$;

-- Makes one change of any kind; see change in the client. The outcome is 'later' if it must wait until the queue has caught up.
CREATE FUNCTION leaseq.change(INOUT q leaseq.states, verb text, seq bigint, token bigint, number bigint, reason bytea, new_token bigint,
    OUT outcome text, OUT refused bytea) LANGUAGE plpgsql AS $body$
DECLARE
    r record;
    orphan bigint;
BEGIN
    outcome := 'ok';
    IF verb = 'release orphans' THEN -- the leases of a round whose reply was lost
        FOR orphan IN
            SELECT m.seq FROM leaseq.messages m WHERE m.queue = q.queue AND m.lease_end >= q.next_lapse AND m.token = change.token ORDER BY m.lease_end
        LOOP
            r := leaseq.change_by_receipt(q, 'release', orphan, token, 0, NULL, NULL);
            q := r.q;
        END LOOP;
    ELSIF token <> 0 THEN
        r := leaseq.change_by_receipt(q, verb, seq, token, number, reason, new_token);
        q := r.q;
        outcome := r.outcome;
    ELSIF verb IN ('pause', 'resume') THEN
        q.paused := verb = 'pause';
    ELSIF q.behind THEN
        outcome := 'later';
    ELSIF verb IN ('remove', 'cancel', 'reschedule', 'redrive') THEN
        r := leaseq.change_by_id(q, verb, seq, number);
        q := r.q;
        outcome := r.outcome;
        refused := r.refused;
    ELSIF verb = 'purge' THEN
        q := leaseq.purge(q);
    ELSE
        q := leaseq.configure(q, verb, number);
    END IF;
END $body$;
