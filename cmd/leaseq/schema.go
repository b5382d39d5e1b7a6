package main

import (
	"context"
	"flag"
	"io"

	"github.com/leaseq/leaseq/postgres"
)

const schemaIntro = `Usage: leaseq schema [--schema NAME]

Prints the SQL that creates the PostgreSQL schema, for a migration tool of your
own. Run it in one transaction.
`

func schema(_ context.Context, args []string, stdout, _ io.Writer) error {
	flags := flag.NewFlagSet("schema", flag.ContinueOnError)
	name := flags.String("schema", "leaseq", "the schema's `NAME`")
	if err := parseFlags(flags, args, schemaIntro, stdout); err != nil {
		return err
	}
	sql, err := postgres.SchemaSQL(*name)
	if err != nil {
		return usageError{err}
	}
	_, err = io.WriteString(stdout, sql)
	return err
}
