package mns

// Outgoing is the request of SendMessage. A nil field is an absent element.
type Outgoing struct {
	MessageBody  *string
	DelaySeconds *int
	Priority     *int
	Properties
}

// OutgoingBatch is the request of BatchSendMessage.
type OutgoingBatch struct {
	Messages []Outgoing `xml:"Message"`
}

// Sent is the reply to SendMessage. In a batch that failed in part, a failed
// entry has only ErrorCode and ErrorMessage.
type Sent struct {
	MessageID      string `xml:"MessageId"`
	MessageBodyMD5 string
	ReceiptHandle  string // only for a delayed message
	MessageGroupID string `xml:"MessageGroupId"`
	ErrorCode      Code
	ErrorMessage   string
}

// SentBatch is the reply to BatchSendMessage, in the order of the request.
type SentBatch struct {
	Messages []Sent `xml:"Message"`
}

// Message is the reply to ReceiveMessage and PeekMessage. Times are Unix milliseconds.
type Message struct {
	MessageID        string `xml:"MessageId"`
	ReceiptHandle    string // absent from a peeked message
	MessageBodyMD5   string
	MessageBody      string
	EnqueueTime      int64
	NextVisibleTime  int64 // absent from a peeked message
	FirstDequeueTime int64
	DequeueCount     int
	Priority         int
	Properties
}

// MessageBatch is the reply to BatchReceiveMessage and BatchPeekMessage.
type MessageBatch struct {
	Messages []Message `xml:"Message"`
}

// ChangeVisibility is the reply to ChangeMessageVisibility.
type ChangeVisibility struct {
	ReceiptHandle   string
	NextVisibleTime int64 // Unix milliseconds
}

// ReceiptHandles is the request of BatchDeleteMessage.
type ReceiptHandles struct {
	Handles []string `xml:"ReceiptHandle"`
}

// DeleteErrors is the reply to a BatchDeleteMessage that failed for some handles.
type DeleteErrors struct {
	Errors []DeleteError `xml:"Error"`
}

// DeleteError says why one handle of a batch deleted nothing.
type DeleteError struct {
	ErrorCode     Code
	ErrorMessage  string
	ReceiptHandle string
}

func (*Outgoing) root() string         { return "Message" }
func (*OutgoingBatch) root() string    { return "Messages" }
func (*Sent) root() string             { return "Message" }
func (*SentBatch) root() string        { return "Messages" }
func (*Message) root() string          { return "Message" }
func (*MessageBatch) root() string     { return "Messages" }
func (*ChangeVisibility) root() string { return "ChangeVisibility" }
func (*ReceiptHandles) root() string   { return "ReceiptHandles" }
func (*DeleteErrors) root() string     { return "Errors" }
