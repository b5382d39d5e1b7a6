// Package limits states the limits and defaults of the hosted service that apply
// to messages. The queue, the server, the client and the test suites all read them here.
package limits

import "time"

// The largest value that the service accepts for each argument.
const (
	BatchSize         = 16       // messages or receipts in one batch
	BodySize          = 64 << 10 // bytes in one body, and in all the bodies of a batch
	Delay             = 7 * 24 * time.Hour
	VisibilityTimeout = 12 * time.Hour
	Attributes        = 50   // attributes on one message
	AttributeName     = 256  // bytes
	AttributeValue    = 4096 // characters for the service, and bytes for the embedded queue
)

// A message with a smaller priority number is received first.
const (
	HighestPriority = 1
	DefaultPriority = 8
	LowestPriority  = 16
)

// DefaultVisibilityTimeout is the length of a lease if nothing else sets it.
const DefaultVisibilityTimeout = 30 * time.Second
