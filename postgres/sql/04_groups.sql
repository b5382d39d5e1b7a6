-- A group is the messages that share a group key, except the dead ones. All but its head are blocked, and are in
-- no index that a receive reads. The head is the earliest, unless it is overtaken.

CREATE FUNCTION leaseq.has_earlier(queue_id bigint, key bytea, than bigint) RETURNS boolean LANGUAGE plpgsql AS $body$
BEGIN
    PERFORM FROM leaseq.messages m
    WHERE m.queue = queue_id AND m.group_key >= key AND (m.group_key, m.seq) < (key, than) AND m.place <> 'dead'
    ORDER BY m.group_key DESC, m.seq DESC LIMIT 1;
    RETURN FOUND;
END $body$;

-- At the time t, gives a group that has lost its head a new one: its first message after the given seq.
CREATE FUNCTION leaseq.advance_group(INOUT q leaseq.states, key bytea, after bigint, t timestamptz) LANGUAGE plpgsql AS $body$
DECLARE
    head leaseq.messages;
BEGIN
    SELECT * INTO head FROM leaseq.messages m
    WHERE m.queue = q.queue AND m.group_key <= key AND (m.group_key, m.seq) > (key, after) AND m.place <> 'dead'
    ORDER BY m.group_key, m.seq LIMIT 1;
    IF FOUND THEN
        head.ready_at := greatest(head.ready_at, t);
        head.due_at := head.ready_at;
        q := leaseq.move(q, head, 'delayed');
    END IF;
END $body$;

-- Puts a group in order after blocked messages have joined it, of which first_seq is the earliest.
-- One that was redriven, or sent in a long transaction, can be earlier than the head.
CREATE FUNCTION leaseq.join_group(INOUT q leaseq.states, key bytea, first_seq bigint) LANGUAGE plpgsql AS $body$
DECLARE
    head leaseq.messages;
BEGIN
    IF leaseq.has_earlier(q.queue, key, first_seq) THEN
        RETURN;
    END IF;
    SELECT * INTO head FROM leaseq.messages m
    WHERE m.queue = q.queue AND m.group_key <= key AND (m.group_key, m.seq) > (key, first_seq) AND m.place <> 'dead' AND m.place <> 'blocked'
    ORDER BY m.group_key, m.seq LIMIT 1;
    IF head.lease_end IS NOT NULL THEN
        UPDATE leaseq.messages SET overtaken = true WHERE seq = head.seq;
        RETURN;
    ELSIF FOUND THEN
        q := leaseq.move(q, head, 'blocked');
    END IF;
    q := leaseq.advance_group(q, key, first_seq - 1, q.now);
END $body$;
