// Command leaseq runs a message queue server that speaks the API of Alibaba Cloud MNS,
// checks and salvages queue files, and benchmarks queues. Run "leaseq --help" to list its commands.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// A command is one subcommand of leaseq. It runs until it is done or until SIGINT or SIGTERM
// cancels ctx.
type command struct {
	name, summary string
	run           func(ctx context.Context, args []string, stdout, stderr io.Writer) error
}

var commands = []command{
	{"serve", "serve queues over the MNS API", serve},
	{"check", "look for damage in a queue file", check},
	{"salvage", "copy the intact messages of a damaged queue file", salvage},
	{"schema", "print the SQL of the PostgreSQL schema", schema},
	{"bench", "benchmark a queue under a workload that you choose", bench},
}

// A usageError is a mistake in the command line.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run executes a command line and returns the exit status: 0 for success, 1 for a failure, and 2
// for a usage error.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		printCommands(stderr)
		return 2
	}
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		if len(args) > 1 && args[0] == "help" {
			return run(ctx, []string{args[1], "--help"}, stdout, stderr)
		}
		printCommands(stdout)
		return 0
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		fmt.Fprintf(stderr, "leaseq: unknown command %q\n\n", args[0])
		printCommands(stderr)
		return 2
	}
	switch err := commands[i].run(ctx, args[1:], stdout, stderr); {
	case err == nil, errors.Is(err, flag.ErrHelp):
		return 0
	case errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "leaseq %s: %v\nRun \"leaseq %[1]s --help\" for usage.\n", args[0], err)
		return 2
	default:
		fmt.Fprintf(stderr, "leaseq %s: %v\n", args[0], err)
		return 1
	}
}

func printCommands(w io.Writer) {
	fmt.Fprint(w, "Usage: leaseq COMMAND [flags]\n\nCommands:\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-8s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\nRun \"leaseq COMMAND --help\" for a command's flags.\n")
}

// parseFlags parses a command line that takes flags and then the named arguments. If the user
// asks for help, it prints intro and the flags to stdout, and returns flag.ErrHelp.
func parseFlags(flags *flag.FlagSet, args []string, intro string, stdout io.Writer, arguments ...string) error {
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, intro)
		heading := "\nFlags:\n"
		flags.VisitAll(func(f *flag.Flag) {
			value, usage := flag.UnquoteUsage(f)
			if f.DefValue != "" {
				usage += " (default " + f.DefValue + ")"
			}
			fmt.Fprintf(stdout, "%s  --%s %s\n      %s\n", heading, f.Name, value, usage)
			heading = ""
		})
		return err
	case err != nil:
		return usageError{hidePasswords(err)}
	case flags.NArg() > len(arguments):
		return usageError{hidePasswords(fmt.Errorf("unexpected argument %q", flags.Arg(len(arguments))))}
	case flags.NArg() < len(arguments):
		return usageError{fmt.Errorf("the argument %s is missing", arguments[flags.NArg()])}
	}
	return nil
}

var quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// hidePasswords takes out of err any quoted argument that may be a misplaced connection string.
func hidePasswords(err error) error {
	return errors.New(quotedText.ReplaceAllStringFunc(err.Error(), func(text string) string {
		if strings.Contains(text, "@") || strings.Contains(text, "password") {
			return "(hidden, as it may hold a password)"
		}
		return text
	}))
}
