package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leaseq/leaseq"
)

var (
	// ErrOutcomeUnknown means that a call may or may not have taken effect, because its reply was lost
	// or its context ended first. To make a send safe to repeat, give it a dedup key and set a DedupWindow.
	ErrOutcomeUnknown = errors.New("postgres: the outcome is unknown")

	// ErrSchemaVersion means that the schema is from a newer release, or is out of date and [Config.ManualMigration] is set.
	ErrSchemaVersion = errors.New("postgres: the schema is not the one that this release needs")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("postgres: %w: %s", leaseq.ErrInvalidArgument, fmt.Sprintf(format, args...))
}

// The SQLSTATE codes, and classes of them, that get special treatment.
const (
	classAuthorization        = "28"
	codeInsufficientPrivilege = "42501"
	codeUndefinedSchema       = "3F000"
	codeUndefinedTable        = "42P01"
	codeUndefinedObject       = "42704" // state_of raises it for a queue that is gone
	codeReadOnly              = "25006"
)

func sqlState(err error) string {
	var fromServer *pgconn.PgError
	if errors.As(err, &fromServer) {
		return fromServer.Code
	}
	return ""
}

// wrap adds to an error from pgx the sentinel, if any, that tells a worker not to try again.
func wrap(err error) error {
	switch code := sqlState(err); {
	case err == nil:
		return nil
	case strings.HasPrefix(code, classAuthorization), code == codeInsufficientPrivilege:
		return fmt.Errorf("postgres: %w: %w", leaseq.ErrDenied, err)
	case code == codeUndefinedSchema, code == codeUndefinedTable, code == codeUndefinedObject:
		return fmt.Errorf("postgres: %w: %w", leaseq.ErrQueueNotFound, err)
	}
	return fmt.Errorf("postgres: %w", err)
}

// mayHaveCommitted reports whether a round that failed with err could have taken effect. The server's own
// errors come before the commit, except those that can strike at any time: a cancellation, a shutdown or a failure of its own.
func mayHaveCommitted(err error) bool {
	code := sqlState(err)
	if len(code) < 2 {
		return !pgconn.SafeToRetry(err)
	}
	switch code[:2] {
	case "08", "53", "57", "58", "XX":
		return true
	}
	return false
}

func outcomeUnknown(cause error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause) }
