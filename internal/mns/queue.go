package mns

import (
	"errors"
	"fmt"
	"strings"
)

// QueueAttributes is the request of CreateQueue and SetQueueAttributes. A nil
// field is an absent element. Times are in seconds.
type QueueAttributes struct {
	DelaySeconds           *int
	MaximumMessageSize     *int
	MessageRetentionPeriod *int
	VisibilityTimeout      *int
	PollingWaitSeconds     *int
	LoggingEnabled         *Bool
}

// Queue is the reply to GetQueueAttributes.
type Queue struct {
	QueueName      string
	CreateTime     int64 // Unix seconds
	LastModifyTime int64 // Unix seconds
	QueueAttributes
	ActiveMessages   int
	InactiveMessages int
	DelayMessages    int
}

// QueueList is the reply to ListQueue.
type QueueList struct {
	Queues     []ListedQueue `xml:"Queue"`
	NextMarker string        // "" on the last page
}

// ListedQueue is one entry of a QueueList.
type ListedQueue struct {
	QueueURL string
	*Queue   // nil unless HeaderWithMeta asked for it
}

func (*QueueAttributes) root() string { return "Queue" }
func (*Queue) root() string           { return "Queue" }
func (*QueueList) root() string       { return "Queues" }

// Bool is a boolean that is written as True or False, and read case-insensitively.
type Bool bool

var errNotBool = errors.New("neither True nor False")

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bool) UnmarshalText(text []byte) error {
	switch strings.ToLower(strings.TrimSpace(string(text))) {
	case "true":
		*b = true
	case "false":
		*b = false
	default:
		return fmt.Errorf("%.40q is %w", text, errNotBool)
	}
	return nil
}
