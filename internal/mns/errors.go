package mns

import (
	"fmt"
	"net/http"
)

// A Code is the service's name for a kind of error.
type Code string

// The error codes. The value of InvalidDigest is misspelled, as it is in the service's
// documentation.
const (
	AccessDenied                 Code = "AccessDenied"
	EndpointInvalid              Code = "EndpointInvalid"
	FIFOMissingMessageGroupID    Code = "FifoMissingMessageGroupId"
	InternalError                Code = "InternalError"
	InternalServerError          Code = "InternalServerError"
	InvalidAccessKeyID           Code = "InvalidAccessKeyId"
	InvalidArgument              Code = "InvalidArgument"
	InvalidAuthorizationHeader   Code = "InvalidAuthorizationHeader"
	InvalidDateHeader            Code = "InvalidDateHeader"
	InvalidDigest                Code = "InvalidDegist"
	InvalidQueryString           Code = "InvalidQueryString"
	InvalidQueueName             Code = "InvalidQueueName"
	InvalidRequestURL            Code = "InvalidRequestURL"
	MalformedXML                 Code = "MalformedXML"
	MessageNotExist              Code = "MessageNotExist"
	MissingAuthorizationHeader   Code = "MissingAuthorizationHeader"
	MissingDateHeader            Code = "MissingDateHeader"
	MissingReceiptHandle         Code = "MissingReceiptHandle"
	MissingVisibilityTimeout     Code = "MissingVisibilityTimeout"
	QPSLimitExceeded             Code = "QpsLimitExceeded"
	QueueAlreadyExist            Code = "QueueAlreadyExist"
	QueueNameLengthError         Code = "QueueNameLengthError"
	QueueNotExist                Code = "QueueNotExist"
	QueueNumExceededLimit        Code = "QueueNumExceededLimit"
	ReceiptHandleError           Code = "ReceiptHandleError"
	SignatureDoesNotMatch        Code = "SignatureDoesNotMatch"
	SubscriptionAlreadyExist     Code = "SubscriptionAlreadyExist"
	SubscriptionNameInvalid      Code = "SubscriptionNameInvalid"
	SubscriptionNameLengthError  Code = "SubscriptionNameLengthError"
	SubscriptionNotExist         Code = "SubscriptionNotExist"
	SubscriptionNumExceededLimit Code = "SubscriptionNumExceededLimit"
	TimeExpired                  Code = "TimeExpired"
	TooManyRequests              Code = "TooManyRequests"
	TopicAlreadyExist            Code = "TopicAlreadyExist"
	TopicNameInvalid             Code = "TopicNameInvalid"
	TopicNameLengthError         Code = "TopicNameLengthError"
	TopicNotExist                Code = "TopicNotExist"
	TopicNumExceededLimit        Code = "TopicNumExceededLimit"
)

// Status returns the HTTP status that goes with c.
func (c Code) Status() int {
	switch c {
	case AccessDenied, InvalidAccessKeyID, SignatureDoesNotMatch:
		return http.StatusForbidden
	case MessageNotExist, QueueNotExist, TopicNotExist, SubscriptionNotExist:
		return http.StatusNotFound
	case TimeExpired:
		return http.StatusRequestTimeout
	case QueueAlreadyExist, TopicAlreadyExist, SubscriptionAlreadyExist:
		return http.StatusConflict
	case TooManyRequests:
		return http.StatusTooManyRequests
	case InternalError, InternalServerError:
		return http.StatusInternalServerError
	default:
		return http.StatusBadRequest
	}
}

// Error is the reply to a request that failed as a whole. Every error that
// this package returns for bad input is an *Error.
type Error struct {
	Code      Code
	Message   string
	RequestID string `xml:"RequestId"`
	HostID    string `xml:"HostId"`
}

// Errorf returns an *Error with the given code and message.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

func (*Error) root() string { return "Error" }
