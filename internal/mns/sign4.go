package mns

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const schemeV4 = "MNS4-HMAC-SHA256"

var authorizationV4 = regexp.MustCompile(`^` + schemeV4 + ` +Credential=(.+)/\d{8}/([^/]*)/mns/aliyun_v4_request, *Signature=(\w*)$`)

// signatureV4 returns the signature of r for a region, and the text that it is over.
func signatureV4(r *http.Request, secret, region string, date time.Time) (signature string, text []byte) {
	stamp := date.UTC().Format("20060102T150405Z")
	scope := []string{stamp[:8], region, "mns", "aliyun_v4_request"}
	path := strings.ReplaceAll(escapeV4(r.URL.Path), "%2F", "/")
	text = []byte(strings.Join([]string{schemeV4, stamp, strings.Join(scope, "/"), r.Method, path, queryV4(r.URL.RawQuery), ""}, "\n"))
	for _, h := range signedHeaders(make([]pair, 0, 8), r.Header, "content-type", "content-md5") {
		text = append(text, h.name+":"+strings.TrimSpace(h.value)+"\n"...)
	}
	text = append(text, '\n')

	key := []byte("aliyun_v4" + secret)
	for _, part := range append(scope, string(text)) { // the last round gives the signature
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key), text
}

// queryV4 takes the query as it was sent. The Java SDK signs it so, even if it has a percent sign.
func queryV4(raw string) string {
	var pairs []pair
	for text := range strings.SplitSeq(raw, "&") {
		if name, value, _ := strings.Cut(text, "="); text != "" {
			pairs = append(pairs, pair{escapeV4(strings.ToLower(strings.TrimSpace(name))), escapeV4(strings.TrimSpace(value))})
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(a.name, b.name) })
	texts := make([]string, len(pairs))
	for i, p := range pairs {
		texts[i] = strings.TrimSuffix(p.name+"="+p.value, "=") // a value's own = is escaped
	}
	return strings.Join(texts, "&")
}

func escapeV4(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
