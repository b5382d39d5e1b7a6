package leaseqotel

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/leaseq/leaseq/worker"
)

// A result is how a handler ended.
type result struct {
	outcome                outcome
	errorType, description string // set only for a failure
}

type outcome string

const (
	succeeded outcome = "succeeded"
	snoozed   outcome = "snoozed"
	failed    outcome = "failed"
)

// maxDescriptionSize is the most bytes that are recorded of an error's text.
const maxDescriptionSize = 4096

func failure(errorType, text string) result {
	return result{failed, errorType, strings.ToValidUTF8(text[:min(len(text), maxDescriptionSize)], "")}
}

// resultOf classifies what a handler returned. ctx is the handler's context.
func (q *Queue[T]) resultOf(ctx context.Context, err error) result {
	if err == nil {
		return result{outcome: succeeded}
	}
	if worker.IsSnooze(err) {
		return result{outcome: snoozed}
	}
	// If the worker has ended the context, its reason says more than the error that followed.
	reason := context.Cause(ctx)
	if !errors.Is(reason, worker.ErrTimeout) && !errors.Is(reason, worker.ErrShutdown) && !errors.Is(reason, worker.ErrLeaseLost) {
		reason = err
	}
	return failure(q.errorType(reason), err.Error())
}

func (q *Queue[T]) resultsOf(ctx context.Context, errs []error) []result {
	results := make([]result, len(errs))
	for i, err := range errs {
		results[i] = q.resultOf(ctx, err)
	}
	return results
}

// worstOf returns the result of a batch: its first failure, or else a snooze, or else success.
func worstOf(results []result) result {
	worst := result{outcome: succeeded}
	for _, r := range results {
		switch r.outcome {
		case failed:
			return r
		case snoozed:
			worst = r
		}
	}
	return worst
}

// observe calls run. However that ends, it passes the result to record, and then ends the span.
// run classifies its own error, because an error's methods are the handler's code too, and can panic.
func observe(span trace.Span, run func() (result, error), record func(result)) (err error) {
	// These stay as they are unless run returns. err is not nil, so that no panic can pass for a success.
	r, err := result{failed, typeGoexit, errGoexit.Error()}, errGoexit
	defer func() {
		recovered := recover()
		if recovered != nil {
			r = failure(typePanic, fmt.Sprint("panic: ", recovered))
			span.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(semconv.ExceptionType(fmt.Sprintf("%T", recovered)),
				semconv.ExceptionMessage(r.description), semconv.ExceptionStacktrace(string(debug.Stack()))))
		}
		record(r)
		if span.IsRecording() {
			span.SetAttributes(outcomeKey.String(string(r.outcome)))
			markFailed(span, r.errorType, r.description)
		}
		span.End()
		if recovered != nil {
			panic(recovered) // the handler's frames are still on the stack, so the worker logs them too
		}
	}()
	r, err = run()
	return err
}

var errGoexit = errors.New("the handler called runtime.Goexit")
