# Owns one cluster. Each line of input is a command, and is answered by "ok" or by a line that
# says what failed. The input ends when the Go process stops the cluster or dies. Either way,
# the server is then stopped and its files are removed.
trap '' PIPE
bin=$1

# An unprivileged user may be shut out of root's TMPDIR.
dir=$(mktemp -d "${TMPDIR:-/tmp}/leaseq-pg-XXXXXX" 2>/dev/null || mktemp -d /tmp/leaseq-pg-XXXXXX) || exit
export PGDATA="$dir/data"

create() {
  echo "$1" >"$dir/password"
  "$bin/initdb" --username=postgres --auth=password --pwfile="$dir/password" --encoding=UTF8 --locale=C --no-sync &&
    printf '%s\n' "listen_addresses = '127.0.0.1'" "unix_socket_directories = ''" "max_connections = 300" >>"$PGDATA/postgresql.conf"
}

start() {
  "$bin/pg_ctl" start --wait --log="$dir/log" --options="-p $1" || { tail -n 10 "$dir/log"; false; }
}

crash() {
  [ ! -e "$PGDATA/postmaster.pid" ] || "$bin/pg_ctl" stop --wait --mode=immediate
}

while read -r command argument; do
  if "$command" "$argument" </dev/null >"$dir/output" 2>&1; then
    echo ok
  else
    echo "$command: $(tr '\n' ' ' <"$dir/output")"
  fi
done

crash >/dev/null
status=$?
rm -rf "$dir" && exit $status
