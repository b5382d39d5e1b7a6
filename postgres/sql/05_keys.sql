-- Returns the seq of the message that holds a key, or null. A key whose window has ended is free before it is swept.
CREATE FUNCTION leaseq.holder_of(q leaseq.states, dedup boolean, wanted bytea, OUT seq bigint) LANGUAGE plpgsql STABLE AS $body$
BEGIN
    IF wanted IS NOT NULL THEN
        SELECT k.holder INTO seq FROM leaseq.keys k
        WHERE k.queue = q.queue AND k.is_dedup = dedup AND k.key = wanted
            AND (k.lingering AND k.sent_at + leaseq.micros(q.dedup_window) <= q.now) IS NOT TRUE;
    END IF;
END $body$;

CREATE FUNCTION leaseq.take_keys(queue_id bigint, seq bigint, sent timestamptz, dedup_key bytea, coalesce_key bytea) RETURNS void LANGUAGE plpgsql AS $body$
BEGIN
    INSERT INTO leaseq.keys
    SELECT queue_id, seq, sent, false, k.is_dedup, k.key FROM (VALUES (true, dedup_key), (false, coalesce_key)) k (is_dedup, key)
    WHERE k.key IS NOT NULL
    ON CONFLICT (queue, is_dedup, key) DO UPDATE SET holder = seq, sent_at = sent, lingering = false;
END $body$;

-- Frees those of its keys that a message holds. With keep_window, its dedup key lingers to the end of the window.
CREATE FUNCTION leaseq.release_keys(INOUT q leaseq.states, seq bigint, dedup_key bytea, coalesce_key bytea, keep_window boolean) LANGUAGE plpgsql AS $body$
DECLARE
    sent timestamptz;
BEGIN
    IF coalesce_key IS NOT NULL THEN
        DELETE FROM leaseq.keys k WHERE k.queue = q.queue AND NOT k.is_dedup AND k.key = coalesce_key AND k.holder = seq;
    END IF;
    IF dedup_key IS NULL THEN
        RETURN;
    ELSIF keep_window AND q.dedup_window > 0 THEN
        UPDATE leaseq.keys k SET lingering = true WHERE k.queue = q.queue AND k.is_dedup AND k.key = dedup_key AND k.holder = seq
        RETURNING k.sent_at INTO sent;
        q.oldest_lingering := least(q.oldest_lingering, sent);
    ELSE
        DELETE FROM leaseq.keys k WHERE k.queue = q.queue AND k.is_dedup AND k.key = dedup_key AND k.holder = seq;
    END IF;
END $body$;

-- Deletes up to n keys whose windows have ended, or all of them if n is null.
CREATE FUNCTION leaseq.sweep_keys(INOUT q leaseq.states, n integer) LANGUAGE plpgsql AS $body$
DECLARE
    cutoff timestamptz := q.now - leaseq.micros(q.dedup_window);
    swept bigint;
    latest timestamptz;
BEGIN
    WITH gone AS (
        DELETE FROM leaseq.keys WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM leaseq.keys k WHERE k.queue = q.queue AND k.lingering AND k.sent_at BETWEEN q.oldest_lingering AND cutoff
            ORDER BY k.sent_at LIMIT n))
        RETURNING sent_at)
    SELECT count(*), max(sent_at) INTO swept, latest FROM gone;
    q.oldest_lingering := CASE WHEN swept = n THEN latest ELSE coalesce(
        (SELECT k.sent_at FROM leaseq.keys k WHERE k.queue = q.queue AND k.lingering AND k.sent_at > cutoff ORDER BY k.sent_at LIMIT 1),
        'infinity') END;
END $body$;
