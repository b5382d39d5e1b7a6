package mns

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// The signatures are those that the Java SDK 2.0.0 gives.
func TestV4SignaturesAreVerified(t *testing.T) {
	now, keys := time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC), map[string]string{"TESTKEYID": "test-secret-0123456789"}
	for signature, lines := range map[string][]string{
		"80976dd1cb506ce2a25205d8d16c82f10708134bb1700c9cb85ecbf49b68f54e": {"POST /queues/orders/messages"},
		"ddb720a60c24c9ad3ab14ef94d9ebe849dd543ccaa5f1331883a8059f093c204": {"PUT /queues/orders/messages?ReceiptHandle=1-AB+c/d==&VisibilityTimeout=30"},
		"ff5b636425b1a887efc4064d8e552066804d6883a8b85d588c5f0ff35f6abea2": {"GET /queues", "x-mns-prefix ord", "x-mns-ret-number 10"},
	} {
		method, target, _ := strings.Cut(lines[0], " ")
		for change, want := range map[string]Code{
			"security-token unsigned": "", "x-mns-marker added": SignatureDoesNotMatch, "Content-MD5 added": SignatureDoesNotMatch,
			"Date Thu, 02 Jan 2025 03:04:06 GMT": SignatureDoesNotMatch, "Date Thu, 02 Jan 2025 04:04:05 GMT": TimeExpired,
		} {
			r := httptest.NewRequest(method, target, nil)
			for _, header := range append(lines[1:], "Date Thu, 02 Jan 2025 03:04:05 GMT", "Content-Type text/xml;charset=UTF-8", "x-mns-version 2015-06-06", change,
				"Authorization MNS4-HMAC-SHA256 Credential=TESTKEYID/20250102/cn-hangzhou/mns/aliyun_v4_request,Signature="+signature) {
				name, value, _ := strings.Cut(header, " ")
				r.Header.Set(name, value)
			}
			if _, err := Verify(r, keys, now); (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), string(want)) {
				t.Errorf("%s with %s: got %v, want %q", lines[0], change, err, want)
			}
		}
	}
}
