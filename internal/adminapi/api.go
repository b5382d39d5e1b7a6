// Package adminapi has the bodies of the JSON API that package admin serves and the leaseq command calls.
// docs/dashboard.md describes the API.
package adminapi

import (
	"encoding/json"
	"time"
)

// State is a leaseq.State in an operator's words, with Delayed split by its cause.
type State string

// The states.
const (
	Ready     State = "ready"
	Running   State = "running"
	Scheduled State = "scheduled"
	Retrying  State = "retrying"
	Blocked   State = "blocked"
	Dead      State = "dead"
)

// States lists the states in the order in which they are shown.
var States = []State{Ready, Running, Scheduled, Retrying, Blocked, Dead}

// Queue is a queue's status. If Error is set, only Name and Trouble are too.
type Queue struct {
	Name    string    `json:"name"`
	Trouble []Trouble `json:"trouble"`
	Error   string    `json:"error,omitempty"`

	Counts             map[State]int     `json:"counts,omitempty"`
	OldestReadySeconds float64           `json:"oldestReadySeconds"`
	WaitingReceivers   int               `json:"waitingReceivers"`
	WaitingSenders     int               `json:"waitingSenders"`
	Totals             map[string]uint64 `json:"totals,omitempty"` // by the name of a leaseq.EventKind
	Rates              *Rates            `json:"rates,omitempty"`  // nil until the queue has been watched for a second
}

// Trouble is a reason why a queue needs attention.
type Trouble string

// The kinds of trouble.
const (
	Damaged     Trouble = "damaged"
	Unavailable Trouble = "unavailable"
	DiskFull    Trouble = "disk full"
	Paused      Trouble = "paused"
	DeadLetters Trouble = "dead letters"
)

// Rates are in messages a second, over about the last minute.
type Rates struct {
	Sent   float64 `json:"sent"`
	Done   float64 `json:"done"`   // deleted
	Failed float64 `json:"failed"` // retried, or made dead
}

// Queues is the reply to GET api/queues.
type Queues struct {
	Queues []Queue `json:"queues"`
}

// Message is a message without its receipt.
type Message struct {
	ID             string            `json:"id"`
	Queue          string            `json:"queue"`
	State          State             `json:"state"`
	Priority       int               `json:"priority"`
	Attempts       int               `json:"attempts"`
	SentAt         time.Time         `json:"sentAt"`
	FirstAttemptAt time.Time         `json:"firstAttemptAt,omitzero"`
	DueAt          time.Time         `json:"dueAt,omitzero"`       // of a scheduled or retrying message
	LeaseEndsAt    time.Time         `json:"leaseEndsAt,omitzero"` // of a running one
	Group          string            `json:"group,omitempty"`
	DedupKey       string            `json:"dedupKey,omitempty"`
	CoalesceKey    string            `json:"coalesceKey,omitempty"`
	Attributes     map[string]string `json:"attributes,omitempty"`
	LastError      string            `json:"lastError,omitempty"` // for a dead message, why it was given up on
	Body           Body              `json:"body"`
}

// Page is the reply to GET api/messages. It can be short, or even empty, and still have a Next.
type Page struct {
	Messages []Message `json:"messages"`
	Next     string    `json:"next,omitempty"`
}

// Errors is the reply to GET api/errors.
type Errors struct {
	Errors  []ErrorCount `json:"errors"`  // the most common first
	Sampled int          `json:"sampled"` // how many messages were read
	Failed  int          `json:"failed"`  // how many are dead or retrying
}

// ErrorCount is the messages whose last errors are alike.
type ErrorCount struct {
	Error     string `json:"error"`
	Count     int    `json:"count"`
	ExampleID string `json:"exampleId"`
}

// Selection is the messages that an action is for: those with the IDs, or else all in a state.
type Selection struct {
	IDs []string `json:"ids,omitempty"`
	All State    `json:"all,omitempty"`
}

// Send is the body of POST api/send. Body is a JSON string that holds the text, or else any other JSON, which is the text.
type Send struct {
	Body       json.RawMessage `json:"body,omitempty"`
	BodyBase64 []byte          `json:"bodyBase64,omitempty"`
	Delay      string          `json:"delay,omitempty"` // such as "90s"
	Priority   int             `json:"priority,omitempty"`
	Group      string          `json:"group,omitempty"`
	DedupKey   string          `json:"dedupKey,omitempty"`
}

// Result says what an action did.
type Result struct {
	Summary string   `json:"summary"`
	Changed int      `json:"changed"`
	Skipped int      `json:"skipped"`           // messages that were gone, or in the wrong state
	Reasons []string `json:"reasons,omitempty"` // for the first few of those
	ID      string   `json:"id,omitempty"`      // of a message that was sent
}

// Failure is the body of a reply whose status is not 200.
type Failure struct {
	Error string `json:"error"`
}
