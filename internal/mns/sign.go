package mns

import (
	"cmp"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"time"
)

// maxClockSkew is how far a request's date may be from the server's real time.
const maxClockSkew = 15 * time.Minute

// Sign sets the Authorization header of r. The signature covers Date, Content-Type, Content-MD5
// and every x-mns-* header, so set those first, with Header.Set.
func Sign(r *http.Request, keyID, secret string) {
	r.Header.Set("Authorization", "MNS "+keyID+":"+signature(r, secret))
}

// Verify checks the date and the signature of r against secrets, which is
// keyed by access key ID. It does not read the body: see [CheckContentMD5].
func Verify(r *http.Request, secrets map[string]string, now time.Time) error {
	authorization := r.Header.Get("Authorization")
	if authorization == "" {
		return Errorf(MissingAuthorizationHeader, "the request has no Authorization header")
	}
	credential, isMNS := strings.CutPrefix(authorization, "MNS ")
	colon := strings.LastIndexByte(credential, ':')
	if !isMNS || colon < 1 {
		return Errorf(InvalidAuthorizationHeader, `the Authorization header must be "MNS KeyID:Signature"; no other scheme is supported`)
	}
	if err := checkDate(date(r.Header), now); err != nil {
		return err
	}
	secret, known := secrets[credential[:colon]]
	if !known {
		return Errorf(InvalidAccessKeyID, "the access key ID is not known")
	}
	if !hmac.Equal([]byte(credential[colon+1:]), []byte(signature(r, secret))) {
		return Errorf(SignatureDoesNotMatch, "the signature does not match; the text to sign is %.1000q", stringToSign(r))
	}
	return nil
}

func date(h http.Header) string { return cmp.Or(h.Get("X-Mns-Date"), h.Get("Date")) }

func checkDate(date string, now time.Time) error {
	if date == "" {
		return Errorf(MissingDateHeader, "the request has neither a Date nor an %s header", headerDate)
	}
	// RFC 1123 allows a day of one digit, and a numeric zone.
	t, err := time.Parse("Mon, 2 Jan 2006 15:04:05 -0700", zoneNames.Replace(date))
	if err != nil {
		return Errorf(InvalidDateHeader, "the date %.64q is not of the form %q", date, http.TimeFormat)
	}
	if now.Sub(t).Abs() > maxClockSkew {
		return Errorf(TimeExpired, "the date %.64q is more than %v from the server's, %s", date, maxClockSkew, now.UTC().Format(http.TimeFormat))
	}
	return nil
}

var zoneNames = strings.NewReplacer("GMT", "+0000", "UTC", "+0000")

func signature(r *http.Request, secret string) string {
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write(stringToSign(r))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func stringToSign(r *http.Request) []byte {
	const prefix = "x-mns-"
	type header struct{ name, value string }
	signed := make([]header, 0, 8)
	for name, values := range r.Header {
		if len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
			signed = append(signed, header{strings.ToLower(name), strings.Join(values, ",")})
		}
	}
	slices.SortFunc(signed, func(a, b header) int { return strings.Compare(a.name, b.name) })

	text := make([]byte, 0, 256)
	write := func(parts ...string) {
		for _, part := range parts {
			text = append(text, part...)
		}
	}
	write(r.Method, "\n", r.Header.Get("Content-Md5"), "\n", r.Header.Get("Content-Type"), "\n", date(r.Header), "\n")
	for _, h := range signed {
		write(h.name, ":", h.value, "\n")
	}
	// The signature covers the path as it was sent. RawPath holds that whenever it differs from
	// the default escaping.
	write(cmp.Or(r.URL.RawPath, r.URL.EscapedPath()))
	if r.URL.RawQuery != "" || r.URL.ForceQuery {
		write("?", r.URL.RawQuery)
	}
	return text
}

// ContentMD5 returns the Content-MD5 header for a request's body as most SDKs
// write it: the base64 of the digest in hex.
func ContentMD5(body []byte) string {
	sum := md5.Sum(body)
	return base64.StdEncoding.EncodeToString(hex.AppendEncode(nil, sum[:]))
}

// CheckContentMD5 checks a Content-MD5 header against a request's body. The header may be empty,
// the base64 of the raw digest, or the base64 of the digest in hex.
func CheckContentMD5(header string, body []byte) error {
	if header == "" {
		return nil
	}
	claimed, err := base64.StdEncoding.DecodeString(header)
	if err == nil && len(claimed) != md5.Size {
		claimed, err = hex.AppendDecode(nil, claimed)
	}
	if sum := md5.Sum(body); err != nil || !slices.Equal(claimed, sum[:]) {
		return Errorf(InvalidDigest, "the Content-MD5 header does not match the request's body")
	}
	return nil
}

// BodyMD5 returns the MessageBodyMD5 of a message's body.
func BodyMD5(body string) string {
	sum := md5.Sum([]byte(body))
	return UpperHex(sum[:])
}

// UpperHex returns b in upper-case hex, the form of the service's digests and IDs.
func UpperHex(b []byte) string {
	const digits = "0123456789ABCDEF"
	text := make([]byte, 0, 2*md5.Size)
	for _, c := range b {
		text = append(text, digits[c>>4], digits[c&15])
	}
	return string(text)
}
