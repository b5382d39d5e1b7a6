package leaseqotel

import (
	"strings"
	"sync"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/leaseq/leaseq/jobs"
)

// The attributes for which the conventions have no name.
const (
	jobKindKey     = attribute.Key("leaseq.job.kind")
	attemptKey     = attribute.Key("leaseq.message.attempt")
	duplicateKey   = attribute.Key("leaseq.message.duplicate")
	stateKey       = attribute.Key("leaseq.message.state")
	outcomeKey     = attribute.Key("leaseq.outcome")
	failedCountKey = attribute.Key("leaseq.batch.failed_count")
	eventKey       = attribute.Key("leaseq.event")
)

// appendQueue appends the attributes that are on every span and metric.
func appendQueue(attrs []attribute.KeyValue, name string) []attribute.KeyValue {
	return append(attrs, semconv.MessagingSystemNameKey.String("leaseq"), semconv.MessagingDestinationName(name))
}

// appendIfSet appends an attribute, unless its value is empty.
func appendIfSet[S ~string](attrs []attribute.KeyValue, key attribute.Key, value S) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, key.String(string(value)))
}

// jobKind returns the kind of a [jobs.Job], and "" for any other body.
func (q *Queue[T]) jobKind(body *T) string {
	if job, ok := any(body).(*jobs.Job); ok {
		return q.jobKinds.admit(job.Kind)
	}
	return ""
}

const (
	maxJobKinds   = 100
	maxErrorTypes = 20
	maxValueSize  = 128 // bytes

	// other is the conventions' value for anything outside a known set.
	other = "_OTHER"
)

// A boundedSet limits the values of an attribute that comes from messages or handlers.
// Each value makes new time series, which last as long as the process.
type boundedSet struct {
	limit int

	mu     sync.RWMutex
	values map[string]string // each maps to a copy of itself, since the original may be a slice of something large
}

// admit returns value if it is among the first that the set has seen, and otherwise other.
func (s *boundedSet) admit(value string) string {
	s.mu.RLock()
	known, found := s.values[value]
	full := len(s.values) >= s.limit
	s.mu.RUnlock()
	if found {
		return known
	}
	if full || value == "" || len(value) > maxValueSize || !utf8.ValidString(value) { // exporters refuse invalid UTF-8
		return other
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if _, found := s.values[value]; !found && len(s.values) >= s.limit {
		return other
	}
	if s.values == nil {
		s.values = map[string]string{}
	}
	value = strings.Clone(value)
	s.values[value] = value
	return value
}
