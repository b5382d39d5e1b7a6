package postgres

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// schemaVersion is what leaseq_migrations records for the SQL of this release.
const schemaVersion = 1

const (
	defaultSchema    = "leaseq"
	maxSchemaSize    = 63 // the server would cut a longer name
	minServerVersion = 140000
)

// The files are valid SQL for the default schema, and run in the order of their names.
//
//go:embed sql/*.sql
var sqlFiles embed.FS

// A schema is the name of one.
type schema string

func checkSchema(name string) (schema, error) {
	name = cmp.Or(name, defaultSchema)
	return schema(name), checkName("the schema's name", name, maxSchemaSize)
}

func checkName(what, name string, maxSize int) error {
	if name == "" || len(name) > maxSize || !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
		return invalid("%s is %.80q; it must be 1 to %d bytes of UTF-8, without NUL", what, name, maxSize)
	}
	return nil
}

func (s schema) quoted() string { return pgx.Identifier{string(s)}.Sanitize() }

// qualify rewrites SQL that is for the default schema. The name goes in as a quoted identifier, which is escaped
// again inside a string. Function bodies get a dollar quote that the name does not contain.
func (s schema) qualify(sql string) string {
	quote := "$body$"
	for strings.Contains(s.quoted(), quote) {
		quote = "$_" + quote[1:]
	}
	inString := strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(s.quoted())
	return strings.NewReplacer("'leaseq.", "E'"+inString+".", "leaseq.", s.quoted()+".", "$body$", quote).Replace(sql)
}

// SchemaSQL returns the SQL that creates the tables and functions, for teams that have a migration tool
// of their own. Run it once, in one transaction. The name "" means the default schema.
func SchemaSQL(name string) (string, error) {
	s, err := checkSchema(name)
	if err != nil {
		return "", err
	}
	return s.createSQL() + s.contentsSQL(), nil
}

func (s schema) createSQL() string { return "CREATE SCHEMA IF NOT EXISTS " + s.quoted() + ";\n" }

func (s schema) contentsSQL() string {
	var sql strings.Builder
	paths, _ := fs.Glob(sqlFiles, "sql/*.sql") // the files are embedded, so neither call can fail
	for _, path := range paths {
		text, _ := sqlFiles.ReadFile(path)
		fmt.Fprintf(&sql, "\n%s", text)
	}
	fmt.Fprintf(&sql, "\nINSERT INTO leaseq.leaseq_migrations (version) VALUES (%d);\n", schemaVersion)
	return s.qualify(sql.String())
}

// migrationLock is the first half of the key of the advisory lock that processes migrate under. It spells "leaq".
const migrationLock = 0x6c656171

// migrate brings the schema up to date. If it is already, that takes no right to create anything.
func (c *Client) migrate(ctx context.Context, manual bool) error {
	tx, err := c.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return wrap(err)
	}
	defer func() { _ = tx.Rollback(ctx) }() // it fails only after a commit, or with the connection lost

	// The catalogs are read by a query, since a lookup by name may use a cache from before the lock.
	var server, version int
	var hasSchema, hasTables bool
	_, err = tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1::integer, hashtext($2))", migrationLock, string(c.schema))
	if err == nil {
		err = tx.QueryRow(ctx, `SELECT current_setting('server_version_num')::integer, count(n.oid) > 0, count(c.oid) > 0
			FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'leaseq_migrations'
			WHERE n.nspname = $1::text`, string(c.schema)).Scan(&server, &hasSchema, &hasTables)
	}
	if err == nil && hasTables {
		err = tx.QueryRow(ctx, c.schema.qualify("SELECT coalesce(max(version), 0) FROM leaseq.leaseq_migrations")).Scan(&version)
	}
	switch {
	case err != nil:
		return wrap(err)
	case server < minServerVersion:
		return fmt.Errorf("postgres: the server is PostgreSQL %d; it must be %d or later", server/10000, minServerVersion/10000)
	case version == schemaVersion:
		return nil
	case version > schemaVersion:
		return fmt.Errorf("%w: %q has version %d, from a newer release; this one knows %d", ErrSchemaVersion, c.schema, version, schemaVersion)
	case manual:
		return fmt.Errorf("%w: %q has version %d, and needs %d; run the SQL from SchemaSQL", ErrSchemaVersion, c.schema, version, schemaVersion)
	}
	sql := c.schema.contentsSQL()
	if !hasSchema { // even with IF NOT EXISTS, the statement needs a right that a schema's owner may lack
		sql = c.schema.createSQL() + sql
	}
	if _, err = tx.Conn().PgConn().Exec(ctx, sql).ReadAll(); err == nil {
		err = tx.Commit(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w (while creating the schema %q)", wrap(err), c.schema)
	}
	return nil
}
