// Command leaseq runs a message queue server that speaks the API of Alibaba Cloud MNS, looks
// after queues and their files, and benchmarks queues. Run "leaseq --help" to list its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/leaseq/leaseq/internal/human"
)

// commandLine is the grammar. Each command has a method Run, which goes on until it is done or until SIGINT or SIGTERM ends its context.
type commandLine struct {
	Help    helpFlag    `short:"h" help:"Show this help."`
	Version versionFlag `help:"Print the version."`

	Serve serveCommand `cmd:"" group:"Serving" help:"Serve queues over the MNS API, with a dashboard."`

	Stats   statsCommand   `cmd:"" group:"Looking at queues" help:"Show the counts of every queue, or the details of one."`
	List    listCommand    `cmd:"" group:"Looking at queues" help:"List the messages that are in a state."`
	Show    showCommand    `cmd:"" group:"Looking at queues" help:"Show a message."`
	Backup  backupCommand  `cmd:"" group:"Looking at queues" help:"Copy a queue to a new queue file."`
	Send    sendCommand    `cmd:"" group:"Changing queues" help:"Send a message."`
	Redrive redriveCommand `cmd:"" group:"Changing queues" help:"Give dead messages a fresh start."`
	Cancel  cancelCommand  `cmd:"" group:"Changing queues" help:"Delete messages, even if they are running."`
	Pause   pauseCommand   `cmd:"" group:"Changing queues" help:"Stop giving messages to workers."`
	Resume  resumeCommand  `cmd:"" group:"Changing queues" help:"Undo pause."`

	Check   checkCommand   `cmd:"" group:"Tools" help:"Look for damage in a queue file."`
	Salvage salvageCommand `cmd:"" group:"Tools" help:"Copy the intact messages of a damaged queue file."`
	Schema  schemaCommand  `cmd:"" group:"Tools" help:"Print the SQL of the PostgreSQL schema."`
	Bench   benchCommand   `cmd:"" group:"Tools" help:"Benchmark a queue under a workload that you choose."`
}

// streams are a process's standard ones.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// A usageError is a mistake in the command line.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

// run executes a command line and returns the exit status: 0 for success, 1 for a failure, and 2 for a usage error.
func run(ctx context.Context, args []string, std streams) int {
	if len(args) == 0 {
		run(ctx, []string{"--help"}, streams{out: std.err})
		return 2
	}
	if args[0] == "help" {
		args = append(args[1:len(args):len(args)], "--help")
	}
	name, parsed, err := parse(new(commandLine), args, std)
	if err == nil {
		parsed.BindTo(ctx, (*context.Context)(nil))
		err = parsed.Run(std)
	}
	if err == nil || errors.Is(err, errAnswered) {
		return 0
	}
	fmt.Fprintf(std.err, "%s: %s\n", name, human.Lines(err.Error()))
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(std.err, "Run \"%s --help\" for usage.\n", name)
		return 2
	}
	return 1
}

// parse fills in line. The name is that of the command, as far as it is known.
func parse(line *commandLine, args []string, std streams) (name string, _ *kong.Context, _ error) {
	parser := kong.Must(line, kong.Name("leaseq"), kong.Writers(std.out, std.err),
		kong.NoDefaultHelp(), kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
		kong.KindMapper(reflect.String, kong.MapperFunc(decodeString)))
	parsed, err := parser.Parse(withTwoDashes(args, parser.Model))
	var failure *kong.ParseError
	if errors.As(err, &failure) && !errors.Is(err, errAnswered) {
		parsed, err = failure.Context, usageError{hidePasswords(err, args)}
	}
	if name = "leaseq"; parsed != nil && parsed.Selected() != nil {
		name += " " + parsed.Selected().Name
	}
	return name, parsed, err
}

// withTwoDashes accepts -addr for --addr, as Go's own tools do.
func withTwoDashes(args []string, grammar *kong.Application) []string {
	isLong := map[string]bool{}
	for _, command := range append(grammar.Leaves(false), grammar.Node) {
		for _, flag := range command.Flags {
			isLong["-"+flag.Name] = true
		}
	}
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if name, _, _ := strings.Cut(args[i], "="); isLong[name] {
			args[i] = "-" + args[i]
		}
	}
	return args
}

// decodeString keeps an argument's bytes as they are. It refuses a blank flag, so that an unset shell variable does not pass for the default.
func decodeString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	if target.SetString(token.String()); ctx.Value.Flag != nil && strings.TrimSpace(target.String()) == "" {
		return errors.New("it must not be empty")
	}
	return nil
}

// hidePasswords takes out of err any argument that may be a misplaced connection string.
func hidePasswords(err error, args []string) error {
	text := err.Error()
	for _, arg := range args {
		_, value, _ := strings.Cut(arg, "=")
		for _, secret := range []string{arg, value} {
			if strings.Contains(secret, "@") || strings.Contains(secret, "password") {
				const hidden = "(hidden, as it may hold a password)"
				text = strings.NewReplacer(strconv.Quote(secret), hidden, secret, hidden).Replace(text)
			}
		}
	}
	return errors.New(text)
}

// errAnswered ends a command line that has asked for help or for the version. kong's own flags for those would exit the process.
var errAnswered = errors.New("answered")

type (
	helpFlag    bool
	versionFlag bool
)

func (helpFlag) BeforeReset(ctx *kong.Context) error {
	return errors.Join(errAnswered, ctx.PrintUsage(false))
}

func (versionFlag) BeforeReset(ctx *kong.Context) error {
	version := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version + ", built with " + info.GoVersion
	}
	fmt.Fprintln(ctx.Stdout, "leaseq", version)
	return errAnswered
}
