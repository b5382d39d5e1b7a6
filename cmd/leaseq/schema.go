package main

import (
	"io"

	"github.com/leaseq/leaseq/postgres"
)

type schemaCommand struct {
	Schema string `placeholder:"NAME" default:"leaseq" help:"The schema's name. Default: ${default}."`
}

func (*schemaCommand) Help() string {
	return "It is for a migration tool of your own. Run it in one transaction."
}

func (c *schemaCommand) Run(std streams) error {
	sql, err := postgres.SchemaSQL(c.Schema)
	if err != nil {
		return usageError{err}
	}
	_, err = io.WriteString(std.out, sql)
	return err
}
