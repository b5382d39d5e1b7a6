package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/leaseq/leaseq/internal/adminapi"
	"github.com/leaseq/leaseq/internal/human"
)

// printJSON also escapes the characters that JSON allows but that could steer a terminal.
func printJSON[V any](w io.Writer, value V) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, r := range string(text) {
		if r >= unicode.MaxASCII && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err = fmt.Fprintln(w, out.String())
	return err
}

// printTable aligns the cells, each of which stays one line of text.
func printTable(w io.Writer, rows [][]string) error {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = human.Line(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	var out strings.Builder
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func printQueues(w io.Writer, queues []adminapi.Queue, common adminapi.Errors) error {
	if len(queues) == 0 {
		_, err := fmt.Fprintln(w, "There are no queues.")
		return err
	}
	header := []string{"QUEUE"}
	for _, state := range adminapi.States {
		header = append(header, strings.ToUpper(string(state)))
	}
	rows := [][]string{append(header, "OLDEST", "SENT/S", "DONE/S", "FAILED/S", "TROUBLE")}
	for i := range queues {
		rows = append(rows, queueRow(&queues[i]))
	}
	if err := printTable(w, rows); err != nil || len(common.Errors) == 0 {
		return err
	}
	fmt.Fprintf(w, "\nThe most common errors, in %s of %s dead or retrying:\n", human.Count(common.Sampled), human.Count(common.Failed))
	rows = nil
	for _, e := range common.Errors {
		rows = append(rows, []string{human.Count(e.Count), e.Error})
	}
	return printTable(w, rows)
}

func queueRow(q *adminapi.Queue) []string {
	row := []string{q.Name}
	for _, state := range adminapi.States {
		row = append(row, dashUnless(q.Error == "", human.Count(q.Counts[state])))
	}
	row = append(row, dashUnless(q.Counts[adminapi.Ready] > 0, human.Duration(time.Duration(q.OldestReadySeconds*float64(time.Second)))))
	if r := q.Rates; r != nil {
		row = append(row, human.Rate(r.Sent), human.Rate(r.Done), human.Rate(r.Failed))
	} else {
		row = append(row, "-", "-", "-")
	}
	var trouble []string
	for _, t := range q.Trouble {
		trouble = append(trouble, string(t))
	}
	if q.Error != "" {
		trouble = append(trouble, q.Error)
	}
	return append(row, strings.Join(trouble, ", "))
}

func dashUnless(known bool, text string) string {
	if known {
		return text
	}
	return "-"
}

// printMessages prints one page. Each has a header, since each has its own widths of columns.
func printMessages(w io.Writer, messages []adminapi.Message, now time.Time) error {
	rows := [][]string{{"ID", "PRIORITY", "ATTEMPTS", "SENT", "DUE", "GROUP", "BODY", "LAST ERROR"}}
	for i := range messages {
		m := &messages[i]
		rows = append(rows, []string{
			m.ID, strconv.Itoa(m.Priority), human.Count(m.Attempts), human.Relative(m.SentAt, now), dashUnless(!m.DueAt.IsZero(), human.Relative(m.DueAt, now)),
			dashUnless(m.Group != "", human.Cut(m.Group, 24)), m.Body.Preview(48), human.Cut(m.LastError, 80),
		})
	}
	return printTable(w, rows)
}

func printMessage(w io.Writer, m *adminapi.Message, now time.Time) error {
	var rows [][]string
	add := func(label, value string) {
		if value != "" {
			rows = append(rows, []string{label, value})
		}
	}
	addTime := func(label string, t time.Time) {
		if !t.IsZero() {
			add(label, fmt.Sprintf("%s (%s)", t.Format(time.RFC3339Nano), human.Relative(t, now)))
		}
	}
	add("id", m.ID)
	add("queue", m.Queue)
	add("state", string(m.State))
	add("attempts", human.Count(m.Attempts))
	add("priority", strconv.Itoa(m.Priority))
	addTime("sent", m.SentAt)
	addTime("first attempt", m.FirstAttemptAt)
	addTime("due", m.DueAt)
	addTime("lease ends", m.LeaseEndsAt)
	add("group", m.Group)
	add("dedup key", m.DedupKey)
	add("coalesce key", m.CoalesceKey)
	for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
		add("attribute", name+" = "+m.Attributes[name])
	}
	add("last error", m.LastError)
	if m.Body.Format != adminapi.Hidden {
		add("body", fmt.Sprintf("%s bytes, %s", human.Count(m.Body.Size), m.Body.Format))
	}
	add("note", m.Body.Note)
	if err := printTable(w, rows); err != nil || m.Body.Size == 0 {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n", strings.TrimSuffix(m.Body.LaidOut(), "\n"))
	return err
}
