// Package mns implements the wire format of the MNS API, version 2015-06-06, for both the
// server and the client. It has the XML documents, the error codes, the request signature and
// the allowed ranges of values. It has no queue logic.
package mns

// Protocol constants, which requests and replies share.
const (
	Version     = "2015-06-06"
	namespace   = "http://mns.aliyuncs.com/doc/v1" // the Java SDK fails on a trailing slash
	ContentType = "text/xml;charset=utf-8"
)

// Header names. They are in lower case because the Python SDK does not find them otherwise.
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

// Query parameter names. The service matches them case-insensitively.
const (
	ParamAccountMeta       = "accountmeta"
	ParamMetaOverride      = "metaoverride"
	ParamNumOfMessages     = "numOfMessages"
	ParamPeekOnly          = "peekonly"
	ParamReceiptHandle     = "ReceiptHandle"
	ParamVisibilityTimeout = "VisibilityTimeout"
	ParamWaitSeconds       = "waitseconds"
)
