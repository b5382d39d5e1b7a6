// Package mns is the wire format of the MNS queue API, version 2015-06-06, as
// both a server and a client need it: the XML documents, the error codes, the
// signature and the service's limits. It holds no queue logic.
package mns

// Values that every exchange carries.
const (
	Version     = "2015-06-06"
	namespace   = "http://mns.aliyuncs.com/doc/v1" // the Java SDK fails on a trailing slash
	ContentType = "text/xml;charset=utf-8"
)

// Header names, in the lower case that the Python SDK needs on the wire.
const (
	HeaderVersion       = "x-mns-version"
	HeaderRequestID     = "x-mns-request-id"
	headerDate          = "x-mns-date"
	HeaderPrefix        = "x-mns-prefix"
	HeaderRetNumber     = "x-mns-ret-number"
	HeaderMarker        = "x-mns-marker"
	HeaderWithMeta      = "x-mns-with-meta"
	HeaderSecurityToken = "security-token"
)

// Query parameter names. The service matches them in any case.
const (
	ParamMetaOverride      = "metaoverride"
	ParamNumOfMessages     = "numOfMessages"
	ParamPeekOnly          = "peekonly"
	ParamReceiptHandle     = "ReceiptHandle"
	ParamVisibilityTimeout = "VisibilityTimeout"
	ParamWaitSeconds       = "waitseconds"
)
