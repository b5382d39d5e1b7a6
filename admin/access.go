package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/leaseq/leaseq/internal/loopback"
)

// ErrSignIn makes a browser ask for a user name and a password, if [Config.Authorize] returns it.
var ErrSignIn = errors.New("sign in with a user name and a password")

// LoopbackOnly is a [Config.Authorize] that admits every user of this machine, and nobody else.
//
// It refuses a Host that is not a loopback one, which is how a web page would come in through DNS rebinding. It also refuses
// a request with a header that proxies add, since a proxy on this machine would make everyone look local.
func LoopbackOnly(r *http.Request) error {
	if !loopback.IsHost(r.RemoteAddr) || !loopback.IsHost(r.Host) {
		return errors.New("this dashboard is only for its own machine; open it there, as localhost")
	}
	for name := range r.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return errors.New("this dashboard is only for its own machine, and refuses requests through a proxy")
		}
	}
	return nil
}

// BasicAuth returns a [Config.Authorize] that admits one user. With an empty password it admits nobody.
// Browsers send the password as it is, so use it over TLS or a tunnel.
func BasicAuth(user, password string) func(*http.Request) error {
	want := sha256.Sum256([]byte(user + ":" + password)) // digests have one length, so the comparison tells nothing by its time
	return func(r *http.Request) error {
		if password == "" {
			return errors.New("this dashboard has no password set, and so admits nobody")
		}
		gotUser, gotPassword, _ := r.BasicAuth()
		if got := sha256.Sum256([]byte(gotUser + ":" + gotPassword)); subtle.ConstantTimeCompare(got[:], want[:]) == 0 {
			return ErrSignIn
		}
		return nil
	}
}

func (h *Handler) authorize(w http.ResponseWriter, r *http.Request) error {
	switch err := h.cfg.Authorize(r); {
	case err == nil:
		return nil
	case errors.Is(err, ErrSignIn):
		w.Header().Set("WWW-Authenticate", `Basic realm="leaseq", charset="UTF-8"`)
		return refusal{http.StatusUnauthorized, err}
	default:
		return refusal{http.StatusForbidden, err}
	}
}

var crossOrigin http.CrossOriginProtection

var errReadOnly = refuse(http.StatusForbidden, "this dashboard is read-only")

const maxRequestBytes = 4 << 20

// allowChange checks a POST. It lifts the server's time limit on the reply, since a change to a million messages can take minutes.
func (h *Handler) allowChange(w http.ResponseWriter, r *http.Request) error {
	if h.cfg.ReadOnly {
		return errReadOnly
	}
	if err := crossOrigin.Check(r); err != nil {
		return refusal{http.StatusForbidden, err}
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // a writer that lacks deadlines has none to lift
	return nil
}
