package mns

import "strconv"

// A Readable is a pointer to one of this package's request or reply types.
type Readable interface {
	root() string // the name of the root element
}

// A Document is a [Readable] that can be written too.
type Document interface {
	Readable
	appendContent(b buffer) buffer
}

// Append appends doc to dst as XML, with a prolog and the namespace. It replaces any character
// that XML cannot carry with U+FFFD, so the caller must first check a user's text with
// [CheckText].
func Append(dst []byte, doc Document) []byte {
	b := buffer(dst).raw(`<?xml version="1.0" encoding="UTF-8"?><`).raw(doc.root()).raw(` xmlns="` + namespace + `">`)
	return doc.appendContent(b).close(doc.root())
}

// A buffer is an XML document that is being written. It replaces xml.Encoder, whose reflection
// and rune-by-rune escaping would be the largest part of the server's own CPU time.
type buffer []byte

func (b buffer) raw(s string) buffer      { return append(b, s...) }
func (b buffer) open(name string) buffer  { return b.raw("<").raw(name).raw(">") }
func (b buffer) close(name string) buffer { return b.raw("</").raw(name).raw(">") }

func (b buffer) text(name, value string) buffer {
	return buffer(appendEscaped(b.open(name), value)).close(name)
}

func (b buffer) number(name string, n int64) buffer {
	return buffer(strconv.AppendInt(b.open(name), n, 10)).close(name)
}

func (b buffer) optionalText(name, value string) buffer {
	if value == "" {
		return b
	}
	return b.text(name, value)
}

func (b buffer) optionalNumber(name string, n *int) buffer {
	if n == nil {
		return b
	}
	return b.number(name, int64(*n))
}

func (b buffer) optionalBool(name string, value *Bool) buffer {
	switch {
	case value == nil:
		return b
	case bool(*value):
		return b.text(name, "True")
	default:
		return b.text(name, "False")
	}
}

// appendEach writes one element with the given name for each item.
func appendEach[T any](b buffer, name string, items []T, content func(*T, buffer) buffer) buffer {
	for i := range items {
		b = content(&items[i], b.open(name)).close(name)
	}
	return b
}

func (m *Outgoing) appendContent(b buffer) buffer {
	if m.MessageBody != nil {
		b = b.text("MessageBody", *m.MessageBody)
	}
	return m.appendProperties(b.optionalNumber("DelaySeconds", m.DelaySeconds).optionalNumber("Priority", m.Priority))
}

func (m *Sent) appendContent(b buffer) buffer {
	return b.optionalText("MessageId", m.MessageID).
		optionalText("MessageBodyMD5", m.MessageBodyMD5).
		optionalText("ReceiptHandle", m.ReceiptHandle).
		optionalText("MessageGroupId", m.MessageGroupID).
		optionalText("ErrorCode", string(m.ErrorCode)).
		optionalText("ErrorMessage", m.ErrorMessage)
}

func (m *Message) appendContent(b buffer) buffer {
	b = b.text("MessageId", m.MessageID).
		optionalText("ReceiptHandle", m.ReceiptHandle).
		text("MessageBodyMD5", m.MessageBodyMD5).
		text("MessageBody", m.MessageBody).
		number("EnqueueTime", m.EnqueueTime)
	if m.ReceiptHandle != "" {
		b = b.number("NextVisibleTime", m.NextVisibleTime)
	}
	return m.appendProperties(b.number("FirstDequeueTime", m.FirstDequeueTime).
		number("DequeueCount", int64(m.DequeueCount)).
		number("Priority", int64(m.Priority)))
}

// appendProperties writes its elements in an order, and with line breaks, that the SDKs depend
// on. The PHP SDK skips the node after each value, and stops reading at the end of
// UserProperties. An older Python SDK expects text at the start of every element.
func (p *Properties) appendProperties(b buffer) buffer {
	return b.optionalText("MessageGroupId", p.MessageGroupID).
		properties("SystemProperties", "SystemPropertyValue", p.SystemProperties).
		properties("UserProperties", "PropertyValue", p.UserProperties)
}

func (b buffer) properties(list, item string, properties []Property) buffer {
	if len(properties) == 0 {
		return b
	}
	return appendEach(b.open(list).raw("\n"), item, properties, func(p *Property, b buffer) buffer {
		return b.text("Name", p.Name).raw("\n").text("Value", p.Value).raw("\n").text("Type", string(p.Type)).raw("\n")
	}).close(list)
}

func (m *OutgoingBatch) appendContent(b buffer) buffer {
	return appendEach(b, "Message", m.Messages, (*Outgoing).appendContent)
}

func (m *SentBatch) appendContent(b buffer) buffer {
	return appendEach(b, "Message", m.Messages, (*Sent).appendContent)
}

func (m *MessageBatch) appendContent(b buffer) buffer {
	return appendEach(b, "Message", m.Messages, (*Message).appendContent)
}

func (c *ChangeVisibility) appendContent(b buffer) buffer {
	return b.text("ReceiptHandle", c.ReceiptHandle).number("NextVisibleTime", c.NextVisibleTime)
}

func (r *ReceiptHandles) appendContent(b buffer) buffer {
	for _, handle := range r.Handles {
		b = b.text("ReceiptHandle", handle)
	}
	return b
}

func (d *DeleteErrors) appendContent(b buffer) buffer {
	return appendEach(b, "Error", d.Errors, func(e *DeleteError, b buffer) buffer {
		return b.text("ErrorCode", string(e.ErrorCode)).text("ErrorMessage", e.ErrorMessage).text("ReceiptHandle", e.ReceiptHandle)
	})
}

func (a *QueueAttributes) appendContent(b buffer) buffer {
	return b.optionalNumber("DelaySeconds", a.DelaySeconds).
		optionalNumber("MaximumMessageSize", a.MaximumMessageSize).
		optionalNumber("MessageRetentionPeriod", a.MessageRetentionPeriod).
		optionalNumber("VisibilityTimeout", a.VisibilityTimeout).
		optionalNumber("PollingWaitSeconds", a.PollingWaitSeconds).
		optionalBool("LoggingEnabled", a.LoggingEnabled)
}

func (q *Queue) appendContent(b buffer) buffer {
	b = b.text("QueueName", q.QueueName).number("CreateTime", q.CreateTime).number("LastModifyTime", q.LastModifyTime)
	return q.QueueAttributes.appendContent(b).
		number("ActiveMessages", int64(q.ActiveMessages)).
		number("InactiveMessages", int64(q.InactiveMessages)).
		number("DelayMessages", int64(q.DelayMessages))
}

func (l *QueueList) appendContent(b buffer) buffer {
	return appendEach(b, "Queue", l.Queues, func(q *ListedQueue, b buffer) buffer {
		if b = b.text("QueueURL", q.QueueURL); q.Queue == nil {
			return b
		}
		return q.appendContent(b)
	}).optionalText("NextMarker", l.NextMarker)
}

func (e *Error) appendContent(b buffer) buffer {
	return b.text("Code", string(e.Code)).text("Message", e.Message).text("RequestId", e.RequestID).text("HostId", e.HostID)
}

// MaxEncodedSize returns an upper bound on what [Append] writes for m.
func (m *Message) MaxEncodedSize() int {
	const markup, propertyMarkup = 1024, 128
	size := markup + maxEscapedSize(m.MessageBody) + maxEscapedSize(m.MessageGroupID)
	for _, list := range [][]Property{m.UserProperties, m.SystemProperties} {
		for _, p := range list {
			size += propertyMarkup + maxEscapedSize(p.Name) + maxEscapedSize(p.Value)
		}
	}
	return size
}
