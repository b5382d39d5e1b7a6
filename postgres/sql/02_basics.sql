-- The only clock.
CREATE FUNCTION leaseq.now() RETURNS timestamptz LANGUAGE sql VOLATILE
RETURN clock_timestamp();

CREATE FUNCTION leaseq.micros(n bigint) RETURNS interval LANGUAGE sql IMMUTABLE
RETURN n * interval '1 microsecond';

-- A time, from microseconds since the Unix epoch. A product with an interval is a float, which
-- loses microseconds after the year 2255. Each of these two parts has few enough bits.
CREATE FUNCTION leaseq.from_unix(n bigint) RETURNS timestamptz LANGUAGE sql STABLE
RETURN timestamptz 'epoch' + (leaseq.micros(n & ~1048575::bigint) + leaseq.micros(n & 1048575));

-- The end of a delay, which the client gives in microseconds: from now, or else from the Unix epoch.
CREATE FUNCTION leaseq.deadline(now timestamptz, delay bigint, unix_time bigint) RETURNS timestamptz LANGUAGE sql STABLE
RETURN greatest(now + leaseq.micros(delay), leaseq.from_unix(unix_time));

-- The most rows that one step of catching up changes. It bounds how long a round holds the lock.
CREATE FUNCTION leaseq.step_size() RETURNS integer LANGUAGE sql IMMUTABLE
RETURN 1000;

-- Plans are cached, and a queue's tables go from empty to huge and back, so statistics mislead.
-- Each query names its index by its ORDER BY, and these settings rule out the other plans until the transaction ends.
CREATE FUNCTION leaseq.pin_plans() RETURNS text LANGUAGE sql VOLATILE
RETURN set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true) || set_config('enable_sort', 'off', true)
    || set_config('jit', 'off', true) || set_config('plan_cache_mode', 'force_generic_plan', true);

CREATE FUNCTION leaseq.state_of(queue_id bigint, OUT q leaseq.states) LANGUAGE plpgsql AS $body$
BEGIN
    SELECT * INTO q FROM leaseq.states s WHERE s.queue = queue_id ORDER BY s.version DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE 'the queue does not exist' USING ERRCODE = 'undefined_object';
    END IF;
    q.now := leaseq.now();
END $body$;

CREATE FUNCTION leaseq.stored(q leaseq.states) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN q.active + q.leased + q.delayed + q.blocked + q.dead;

-- What the client reads of a message, by position. Each value has a cost, so the usual ones are sent as null.
CREATE FUNCTION leaseq.pack(m leaseq.messages) RETURNS bytea LANGUAGE sql STABLE
RETURN record_send(ROW(m.seq, m.priority, m.token, m.sent_at, m.first_at, coalesce(m.lease_end, m.ready_at), nullif(m.place, 'leased'),
    m.attempts, nullif(m.lapsed, false), nullif(m.retrying, false),
    m.group_key, m.dedup_key, m.coalesce_key, m.reason, m.attributes, m.body));
