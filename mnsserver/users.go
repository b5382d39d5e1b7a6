package mnsserver

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/leaseq/leaseq/internal/mns"
	"github.com/leaseq/leaseq/internal/ram"
)

// A User is a RAM user: an access key that may do only what its policies allow.
type User struct {
	ID, Secret string

	// Token makes the key a temporary one, whose requests must have it in their security-token header. It does not expire.
	Token string

	// Policies each are the JSON of a RAM policy, "AliyunMNSFullAccess" or "AliyunMNSReadOnlyAccess". With none, the user may do nothing.
	Policies []string
}

// A user is a User whose policies have been read.
type user struct {
	token  string
	policy ram.Policy
}

// readUsers adds the users' secrets to keys, and returns the users by ID.
func readUsers(given []User, account ram.Account, keys map[string]string) (map[string]*user, error) {
	users := map[string]*user{}
	for i, g := range given {
		u, err := readUser(g, account)
		if err == nil && keys[g.ID] != "" {
			err = errors.New("another key has the same ID")
		}
		if err != nil {
			return nil, fmt.Errorf("user %d (%.64q): %w", i+1, g.ID, err)
		}
		users[g.ID], keys[g.ID] = u, g.Secret
	}
	return users, nil
}

func readUser(given User, account ram.Account) (*user, error) {
	if given.ID == "" || given.Secret == "" {
		return nil, errors.New("it needs an ID and a secret")
	}
	if strings.HasPrefix(given.ID, "STS.") && given.Token == "" {
		return nil, errors.New("its ID is that of a temporary key, so it needs a token")
	}
	u := &user{token: given.Token}
	for i, text := range given.Policies {
		p, err := ram.Parse(text, account)
		if err != nil {
			return nil, fmt.Errorf("policy %d: %w", i+1, err)
		}
		u.policy = append(u.policy, p...)
	}
	return u, nil
}

func (u *user) checkToken(r *http.Request) error {
	if u.token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get(mns.HeaderSecurityToken)), []byte(u.token)) == 0 {
		return mns.Errorf(mns.AccessDenied, "the key is a temporary one, and the request's %s is missing or wrong", mns.HeaderSecurityToken)
	}
	return nil
}
