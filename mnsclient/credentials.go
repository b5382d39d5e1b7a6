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

// A shorter key is a test's dummy, and would be found inside ordinary words.
const shortestSecret = 8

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

// A keySource gives clean credentials. As a closure it also keeps them from
// anything that prints a Client by reflection.
type keySource func(context.Context) (Credentials, error)

func (c Config) keySource() (keySource, error) {
	fixed, err := Credentials{c.AccessKeyID, c.AccessKeySecret, c.SecurityToken}.clean()
	switch {
	case err != nil:
		return nil, err
	case c.Credentials == nil:
		return func(context.Context) (Credentials, error) { return fixed, nil }, nil
	case fixed != Credentials{}:
		return nil, invalid("AccessKeyID and Credentials are both set; set one")
	}
	return func(ctx context.Context) (Credentials, error) {
		current, err := c.Credentials(ctx)
		if err == nil && current == (Credentials{}) {
			err = errors.New("the function returned none")
		}
		if err != nil {
			return Credentials{}, fmt.Errorf("cannot get credentials: %w", err)
		}
		return current.clean()
	}, nil
}

// clean drops the white space that comes with a key read from a file, and checks the rest.
func (c Credentials) clean() (Credentials, error) {
	c = Credentials{strings.TrimSpace(c.AccessKeyID), strings.TrimSpace(c.AccessKeySecret), strings.TrimSpace(c.SecurityToken)}
	switch {
	case c != Credentials{} && (c.AccessKeyID == "" || c.AccessKeySecret == ""):
		return Credentials{}, invalid("credentials need both an AccessKeyID and an AccessKeySecret")
	case !isPrintable(c.AccessKeyID) || !isPrintable(c.SecurityToken):
		return Credentials{}, invalid("AccessKeyID and SecurityToken must be printable ASCII")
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
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return text
}
