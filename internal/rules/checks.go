// Package rules holds the checks on arguments, and the errors, that the embedded
// queue and the PostgreSQL queue share, so that both refuse the same things in the same words.
package rules

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// InRange returns an ErrInvalidArgument unless low <= value <= high.
func InRange[N cmp.Ordered](field string, value, low, high N) error {
	if value < low || value > high {
		return OutOfRange(field, value, low, high)
	}
	return nil
}

// OutOfRange returns the error of [InRange].
func OutOfRange[N cmp.Ordered](field string, value, low, high N) error {
	return fmt.Errorf("%w: %s is %v; it must be from %v to %v", ErrInvalidArgument, field, value, low, high)
}

// NotNegative returns an ErrInvalidArgument if value is below 0.
func NotNegative[N ~int | ~int64](field string, value N) error {
	if value < 0 {
		return fmt.Errorf("%w: %s is %v; it must be 0 or more", ErrInvalidArgument, field, value)
	}
	return nil
}

var errNilContext = fmt.Errorf("%w: the context is nil", ErrInvalidArgument)

// CheckContext returns an error if ctx is nil or done.
func CheckContext(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	return ctx.Err()
}

// CheckBatchSize checks the number of messages or receipts in one call.
func CheckBatchSize(n, limit int) error { return InRange("the batch size", n, 1, limit) }

// CheckBatchBytes checks the size of all the bodies in one call.
func CheckBatchBytes(size, limit int) error {
	return InRange("the size of the batch's bodies in bytes", size, 0, limit)
}

// CheckNewVisibility checks the duration of a ChangeVisibility.
func CheckNewVisibility(d, limit time.Duration) error {
	return InRange("the visibility timeout", d, 0, limit)
}

// CheckRetryDelay checks the delay of a Retry.
func CheckRetryDelay(d time.Duration) error { return NotNegative("the retry delay", d) }

// CheckSnoozeDelay checks the delay of a Snooze.
func CheckSnoozeDelay(d time.Duration) error { return NotNegative("the snooze delay", d) }

// CheckDeliveryTime returns how far t is ahead of the wall clock, which shows now.
func CheckDeliveryTime(t, now time.Time, limit time.Duration) (ahead time.Duration, err error) {
	if ahead = t.Round(0).Sub(now); ahead > limit {
		err = fmt.Errorf("%w: the delivery time %s is %v ahead; the limit is %v", ErrInvalidArgument, t.Format(time.RFC3339), ahead, limit)
	}
	return ahead, err
}

// CheckList checks the arguments of a List, apart from its cursor.
func CheckList[S ~int32](ctx context.Context, state, lastState S, pageSize int) error {
	if err := cmp.Or(CheckContext(ctx), InRange("the state", state, 0, lastState)); err != nil || pageSize > 0 {
		return err
	}
	return fmt.Errorf("%w: the page size is %d; it must be 1 or more", ErrInvalidArgument, pageSize)
}

// CheckCouldFit returns an ErrFull if waiting will not bring room for need messages.
func CheckCouldFit(need, capacity, dead int) error {
	switch {
	case need > capacity:
		return fmt.Errorf("%w: a batch of %d can never fit, since MaxMessages is %d", ErrFull, need, capacity)
	case need > 0 && need > capacity-dead:
		return fmt.Errorf("%w: MaxMessages is %d, and %d Dead messages leave no room for %d until they are redriven or removed",
			ErrFull, capacity, dead, need)
	}
	return nil
}
