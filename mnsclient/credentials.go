package mnsclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
)

const redacted = "[redacted]"

// minRedactedLength is the length of the shortest credential that redact removes. A shorter one
// is a dummy value from a test, and would match inside ordinary words.
const minRedactedLength = 8

// Credentials are an access key and, if it is a temporary one from STS, its
// token. Printing or logging them shows none of the three.
type Credentials struct {
	AccessKeyID, AccessKeySecret, SecurityToken string
}

// Format prints a placeholder for every verb.
func (Credentials) Format(f fmt.State, _ rune) { fmt.Fprint(f, redacted) }

// LogValue logs a placeholder.
func (Credentials) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalJSON writes a placeholder, for loggers that encode a struct that holds credentials.
func (Credentials) MarshalJSON() ([]byte, error) { return json.Marshal(redacted) }

// A credentialSource returns normalized credentials. Holding them in a closure also hides them
// from anything that prints a Client by reflection.
type credentialSource func(context.Context) (Credentials, error)

func (c Config) credentialSource() (credentialSource, error) {
	fixed, err := Credentials{c.AccessKeyID, c.AccessKeySecret, c.SecurityToken}.normalize()
	switch {
	case err != nil:
		return nil, err
	case c.Credentials == nil:
		return func(context.Context) (Credentials, error) { return fixed, nil }, nil
	case fixed != Credentials{}:
		return nil, invalidArgument("AccessKeyID and Credentials are both set; set one")
	}
	return func(ctx context.Context) (Credentials, error) {
		current, err := c.Credentials(ctx)
		if err == nil && current == (Credentials{}) {
			err = errors.New("Config.Credentials returned empty credentials")
		}
		if err != nil {
			return Credentials{}, fmt.Errorf("cannot get credentials: %w", err)
		}
		return current.normalize()
	}, nil
}

// normalize trims white space, which a key read from a file often has, and then validates the
// credentials.
func (c Credentials) normalize() (Credentials, error) {
	c = Credentials{strings.TrimSpace(c.AccessKeyID), strings.TrimSpace(c.AccessKeySecret), strings.TrimSpace(c.SecurityToken)}
	switch {
	case c != Credentials{} && (c.AccessKeyID == "" || c.AccessKeySecret == ""):
		return Credentials{}, invalidArgument("credentials need both an AccessKeyID and an AccessKeySecret")
	case !isPrintable(c.AccessKeyID) || !isPrintable(c.SecurityToken):
		return Credentials{}, invalidArgument("AccessKeyID and SecurityToken must be printable ASCII")
	}
	return c, nil
}

func (c Credentials) sign(r *http.Request) {
	if c.SecurityToken != "" {
		r.Header.Set(mns.HeaderSecurityToken, c.SecurityToken)
	}
	if c.AccessKeyID != "" {
		mns.Sign(r, c.AccessKeyID, c.AccessKeySecret)
	}
}

// redact removes the credentials from a reply's text, which may echo the request.
func (c Credentials) redact(text string) string {
	for _, secret := range []string{c.SecurityToken, c.AccessKeySecret, c.AccessKeyID} {
		if len(secret) >= minRedactedLength {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return text
}
