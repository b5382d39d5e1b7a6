package mnsclient

import (
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// roundUp returns d in seconds, rounded up. It would overflow near the largest Duration, so
// callers check the range first.
func roundUp(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// wholeSeconds rounds d up, and checks the result against the service's range.
func wholeSeconds(field string, d time.Duration, limits mns.Range) (int, error) {
	if d < 0 || d > seconds(limits.Max) || roundUp(d) < limits.Min {
		return 0, invalidArgument("%s is %v; it must be from %v to %v", field, d, seconds(limits.Min), seconds(limits.Max))
	}
	return roundUp(d), nil
}
