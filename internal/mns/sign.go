package mns

import (
	"cmp"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// maxClockSkew is how far a request's date may be from the server's real time.
const maxClockSkew = 15 * time.Minute

// Sign sets the Authorization header of r. The signature covers Date, Content-Type, Content-MD5
// and every x-mns-* header, so set those first, with Header.Set.
func Sign(r *http.Request, keyID, secret string) {
	signature, _ := signatureV1(r, secret)
	r.Header.Set("Authorization", "MNS "+keyID+":"+signature)
}

// Verify checks the date and the signature of r, which may be of either scheme, against secrets, which
// is keyed by access key ID. It does not read the body: see [CheckContentMD5].
func Verify(r *http.Request, secrets map[string]string, now time.Time) (keyID string, err error) {
	c, err := parseAuthorization(r.Header.Get("Authorization"))
	if err != nil {
		return "", err
	}
	signedAt, err := checkDate(date(r.Header), now)
	if err != nil {
		return "", err
	}
	secret, known := secrets[c.keyID]
	if !known {
		return "", Errorf(InvalidAccessKeyID, "the access key ID is not known")
	}
	var want string
	var text []byte
	if c.isV4 {
		want, text = signatureV4(r, secret, c.region, signedAt)
	} else {
		want, text = signatureV1(r, secret)
	}
	if !hmac.Equal([]byte(c.signature), []byte(want)) {
		return "", Errorf(SignatureDoesNotMatch, "the signature does not match; the text to sign is %.1000q", text)
	}
	return c.keyID, nil
}

// A claim is what an Authorization header says.
type claim struct {
	keyID, signature, region string
	isV4                     bool
}

func parseAuthorization(header string) (claim, error) {
	if header == "" {
		return claim{}, Errorf(MissingAuthorizationHeader, "the request has no Authorization header")
	}
	if credential, ok := strings.CutPrefix(header, "MNS "); ok {
		if colon := strings.LastIndexByte(credential, ':'); colon > 0 {
			return claim{keyID: credential[:colon], signature: credential[colon+1:]}, nil
		}
	} else if parts := authorizationV4.FindStringSubmatch(header); parts != nil {
		return claim{keyID: parts[1], region: parts[2], signature: parts[3], isV4: true}, nil
	}
	return claim{}, Errorf(InvalidAuthorizationHeader,
		`the Authorization header must be "MNS KeyID:Signature" or "%s Credential=KeyID/Day/Region/mns/aliyun_v4_request,Signature=Hex"`, schemeV4)
}

func date(h http.Header) string { return cmp.Or(h.Get("X-Mns-Date"), h.Get("Date")) }

func checkDate(date string, now time.Time) (time.Time, error) {
	if date == "" {
		return time.Time{}, Errorf(MissingDateHeader, "the request has neither a Date nor an %s header", headerDate)
	}
	t, err := time.Parse(http.TimeFormat, date)
	if err != nil { // RFC 1123 also allows a day of one digit, and a numeric zone
		t, err = time.Parse("Mon, 2 Jan 2006 15:04:05 -0700", zoneNames.Replace(date))
	}
	if err != nil {
		return t, Errorf(InvalidDateHeader, "the date %.64q is not of the form %q", date, http.TimeFormat)
	}
	if now.Sub(t).Abs() > maxClockSkew {
		return t, Errorf(TimeExpired, "the date %.64q is more than %v from the server's, %s", date, maxClockSkew, now.UTC().Format(http.TimeFormat))
	}
	return t, nil
}

var zoneNames = strings.NewReplacer("GMT", "+0000", "UTC", "+0000")

// signatureV1 returns the HMAC-SHA1 signature of r, and the text that it is over.
func signatureV1(r *http.Request, secret string) (signature string, text []byte) {
	mac, text := hmac.New(sha1.New, []byte(secret)), StringToSign(r)
	mac.Write(text)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil)), text
}

type pair struct{ name, value string }

// signedHeaders returns the x-mns-* headers and any of the others, in lower case and sorted. It fills signed, which must be empty.
func signedHeaders(signed []pair, header http.Header, others ...string) []pair {
	const prefix = "x-mns-"
	for name, values := range header {
		isOther := slices.ContainsFunc(others, func(other string) bool { return strings.EqualFold(name, other) })
		if isOther || len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
			signed = append(signed, pair{strings.ToLower(name), strings.Join(values, ",")})
		}
	}
	slices.SortFunc(signed, func(a, b pair) int { return strings.Compare(a.name, b.name) })
	return signed
}

// StringToSign returns the text that an HMAC-SHA1 signature is over, and a push's too.
func StringToSign(r *http.Request) []byte {
	text := make([]byte, 0, 256)
	write := func(parts ...string) {
		for _, part := range parts {
			text = append(text, part...)
		}
	}
	write(r.Method, "\n", r.Header.Get("Content-Md5"), "\n", r.Header.Get("Content-Type"), "\n", date(r.Header), "\n")
	for _, h := range signedHeaders(make([]pair, 0, 8), r.Header) {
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
	sum := md5.Sum(unsafe.Slice(unsafe.StringData(body), len(body))) // which only reads, so there is no need for a copy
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

// NewRequestID returns 24 upper-case hex digits.
func NewRequestID() string {
	var id [12]byte
	binary.BigEndian.PutUint64(id[:], rand.Uint64())
	binary.BigEndian.PutUint32(id[8:], rand.Uint32())
	return UpperHex(id[:])
}
