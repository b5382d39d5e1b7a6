package mnsserver

import (
	"errors"
	"fmt"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/mns"
)

var (
	errNoMessage = &mns.Error{Code: mns.MessageNotExist, Message: "Message not exist."} // the service's wording
	errNoBody    = &mns.Error{Code: mns.InvalidArgument, Message: "the message has no MessageBody"}
	errBadHandle = &mns.Error{Code: mns.ReceiptHandleError, Message: "the receipt handle is malformed"}
)

// clientError returns the MNS error for err if the request is at fault. It returns nil for a
// failure of the server.
func clientError(err error) *mns.Error {
	var wire *mns.Error
	switch {
	case errors.As(err, &wire):
		return wire
	case errors.Is(err, leaseq.ErrEmpty), errors.Is(err, leaseq.ErrStaleReceipt):
		return errNoMessage
	case errors.Is(err, leaseq.ErrInvalidReceipt):
		return errBadHandle
	case errors.Is(err, leaseq.ErrInvalidArgument):
		return &mns.Error{Code: mns.InvalidArgument, Message: err.Error()}
	case errors.Is(err, leaseq.ErrFull):
		return &mns.Error{Code: mns.TooManyRequests, Message: err.Error()}
	default:
		return nil
	}
}

// toWireError returns the MNS error to reply with. It logs the server's own failures.
func (s *Server) toWireError(x *exchange, err error) *mns.Error {
	if wire := clientError(err); wire != nil {
		return wire
	}
	if errors.Is(err, leaseq.ErrClosed) {
		if errors.Is(err, errStopped) || s.registry.closed() {
			return &mns.Error{Code: mns.InternalError, Message: "the server has stopped"}
		}
		return clientError(errNoQueue(x.queueName))
	}
	// The cause may contain the server's file paths, so it is logged and not sent to the client.
	s.cfg.Logger.Error("request failed", "request_id", x.id, "path", x.resourcePath(), "error", err)
	return &mns.Error{Code: mns.InternalError, Message: "the server failed; its log has the cause under this request's ID"}
}

func hasCode(err error, code mns.Code) bool {
	var wire *mns.Error
	return errors.As(err, &wire) && wire.Code == code
}

func ignoreCode(err error, code mns.Code) error {
	if hasCode(err, code) {
		return nil
	}
	return err
}

func errOf[T any](_ T, err error) error { return err }

// toSentinel converts an MNS error to the leaseq sentinel error that a Go caller expects.
func toSentinel(err error) error {
	var mnsErr *mns.Error
	switch {
	case !errors.As(err, &mnsErr):
		return err
	case mnsErr.Code == mns.QueueNotExist:
		return fmt.Errorf("%w: %s", leaseq.ErrQueueNotFound, mnsErr.Message)
	case mnsErr.Code == mns.InternalError:
		return fmt.Errorf("%w: %s", ErrUnavailable, mnsErr.Message)
	default:
		return fmt.Errorf("%w: %s", leaseq.ErrInvalidArgument, mnsErr.Message)
	}
}
