package mns

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

var signedAt = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

func signedRequest() *http.Request {
	r := httptest.NewRequest(http.MethodPut, "http://example.com/queues/q/messages?ReceiptHandle=a+b%2F", nil)
	r.Header.Set("Content-MD5", "md5")
	r.Header.Set("Content-Type", "text/xml")
	r.Header.Set("Date", signedAt.Format(http.TimeFormat))
	r.Header.Set(HeaderVersion, Version)
	r.Header.Set("x-mns-a-b", "2")
	r.Header.Set("x-mns-a", "1")
	Sign(r, "id", "secret")
	return r
}

func TestTheSignatureIsTheOneOpenSSLComputes(t *testing.T) {
	const want = "MNS id:V8i3xe+KgwkoadLIU2ez1b+pma8="
	if got := signedRequest().Header.Get("Authorization"); got != want {
		t.Errorf("got %s, want %s, over %q", got, want, StringToSign(signedRequest()))
	}
}

func TestVerifyNamesWhatIsWrong(t *testing.T) {
	for _, c := range []struct {
		header, value string
		signAgain     bool
		want          Code
	}{
		{HeaderSecurityToken, "not signed", false, ""},
		{"Date", "Mon, 2 Mar 2026 10:15:00 GMT", true, ""},
		{"Date", "Mon, 02 Mar 2026 17:45:00 +0800", true, ""},
		{"Date", "Mon, 02 Mar 2026 10:15:01 GMT", true, TimeExpired},
		{headerDate, "Mon, 02 Mar 2026 09:44:59 GMT", true, TimeExpired},
		{"Date", "Mon, 02 Mar 0001 10:00:00 GMT", true, TimeExpired},
		{"Date", "", true, MissingDateHeader},
		{"Date", "today", true, InvalidDateHeader},
		{"Authorization", "", false, MissingAuthorizationHeader},
		{"Authorization", "MNS id", false, InvalidAuthorizationHeader},
		{"Authorization", "MNS4-HMAC-SHA256 Credential=id:x", false, InvalidAuthorizationHeader},
		{"Authorization", "MNS other:x", false, InvalidAccessKeyID},
		{"Authorization", "MNS id:", false, SignatureDoesNotMatch},
		{"Content-MD5", "other", false, SignatureDoesNotMatch},
		{HeaderPrefix, "added", false, SignatureDoesNotMatch},
	} {
		r := signedRequest()
		r.Header.Set(c.header, c.value)
		if c.signAgain {
			Sign(r, "id", "secret")
		}
		if _, err := Verify(r, map[string]string{"id": "secret"}, signedAt); codeOf(err) != c.want {
			t.Errorf("%s: %s gives %v, want %q", c.header, c.value, err, c.want)
		}
	}
}

func TestContentMD5MayBeHexRawOrAbsent(t *testing.T) {
	body := []byte("abc")
	for header, want := range map[string]Code{
		"":                         "",
		ContentMD5(body):           "",
		"kAFQmDzST7DWlj99KOF/cg==": "",
		"OTAwMTUwOTgzQ0QyNEZCMEQ2OTYzRjdEMjhFMTdGNzI=": "",
		ContentMD5(nil): InvalidDigest,
		"not base64":    InvalidDigest,
	} {
		if err := CheckContentMD5(header, body); codeOf(err) != want {
			t.Errorf("%q gives %v, want %q", header, err, want)
		}
	}
}
