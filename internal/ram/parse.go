package ram

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/leaseq/leaseq/internal/strictjson"
)

// An Account is the owner of the resources. Either field may be empty, and a policy may then not name it.
type Account struct{ Region, ID string }

// Resource returns the name of the resource at a request's path.
func (a Account) Resource(path string) string { return "acs:mns:" + a.Region + ":" + a.ID + ":" + path }

// The texts of the system policies are not published. These follow their descriptions.
var systemPolicies = map[string]string{
	"AliyunMNSFullAccess":     `{"Version": "1", "Statement": [{"Effect": "Allow", "Action": "mns:*", "Resource": "*"}]}`,
	"AliyunMNSReadOnlyAccess": `{"Version": "1", "Statement": [{"Effect": "Allow", "Action": ["mns:Get*", "mns:List*"], "Resource": "*"}]}`,
}

// mnsActions are those of the service's API, in lower case and without "mns:".
var mnsActions = strings.Fields(strings.ToLower(`
	ListQueue CreateQueue DeleteQueue GetQueueAttributes SetQueueAttributes
	SendMessage ReceiveMessage PeekMessage DeleteMessage ChangeMessageVisibility
	BatchSendMessage BatchReceiveMessage BatchPeekMessage BatchDeleteMessage
	ListTopic CreateTopic DeleteTopic GetTopicAttributes SetTopicAttributes PublishMessage
	ListSubscriptionByTopic Subscribe Unsubscribe GetSubscriptionAttributes SetSubscriptionAttributes
	GetAccountAttributes SetAccountAttributes OpenService`))

type statementText struct {
	Sid, Effect                              string
	Action, NotAction, Resource, NotResource list
	Condition                                map[string]map[string]list
}

// A list may be written as one string.
type list []string

func (l *list) UnmarshalJSON(text []byte) error {
	array := text
	if text[0] != '[' {
		array = slices.Concat([]byte("["), text, []byte("]"))
	}
	if json.Unmarshal(array, (*[]string)(l)) != nil || len(*l) == 0 || slices.Contains(*l, "") {
		return fmt.Errorf("the value %.80s must be a string in quotes or a list of them, and not empty", text)
	}
	return nil
}

// Parse reads a policy's JSON, or the name of a system policy. It refuses whatever [Policy.Allows] would not enforce.
func Parse(text string, a Account) (Policy, error) {
	if text = cmp.Or(systemPolicies[strings.TrimSpace(text)], text); !strings.Contains(text, "{") {
		return nil, fmt.Errorf("%.80q is neither JSON nor one of %v", strings.TrimSpace(text), slices.Sorted(maps.Keys(systemPolicies)))
	}
	var doc struct {
		Version   string
		Statement []statementText
	}
	if err := strictjson.Decode([]byte(text), &doc); err != nil {
		return nil, err
	}
	if doc.Version != "1" || len(doc.Statement) == 0 {
		return nil, errors.New(`a policy needs "Version": "1" and at least one Statement`)
	}
	p := make(Policy, len(doc.Statement))
	for i := range p {
		if err := p[i].read(&doc.Statement[i], a); err != nil {
			return nil, fmt.Errorf("statement %d: %w", i+1, err)
		}
	}
	return p, nil
}

func (s *statement) read(t *statementText, a Account) error {
	switch s.denies = t.Effect == "Deny"; {
	case !s.denies && t.Effect != "Allow":
		return fmt.Errorf(`its Effect is %.20q; it must be "Allow" or "Deny"`, t.Effect)
	case (t.Action == nil) == (t.NotAction == nil):
		return errors.New("it needs one of Action and NotAction")
	case (t.Resource == nil) == (t.NotResource == nil):
		return errors.New("it needs one of Resource and NotResource")
	}
	s.actions = matcher{slices.Concat(t.Action, t.NotAction), t.Action == nil}
	s.resources = matcher{slices.Concat(t.Resource, t.NotResource), t.Resource == nil}
	for i, action := range s.actions.patterns {
		if s.actions.patterns[i] = strings.ToLower(action); !isAction(s.actions.patterns[i]) {
			return fmt.Errorf("%.80q is no action of MNS", action)
		}
	}
	for _, resource := range s.resources.patterns {
		if err := a.checkResource(resource); err != nil {
			return fmt.Errorf("the resource %.200q %w", resource, err)
		}
	}
	return s.readConditions(t.Condition)
}

// isAction catches a misspelling, which would make a Deny do nothing. It accepts any action of another service.
func isAction(pattern string) bool {
	service, _, hasService := strings.Cut(pattern, ":")
	return hasService && !matches(service, "mns") && service != "" && !strings.Contains(service, " ") ||
		slices.ContainsFunc(mnsActions, func(action string) bool { return matches(pattern, "mns:"+action) })
}

// checkResource catches a pattern that is meant for MNS but can match nothing here, which would make a Deny do nothing.
// If the server has a region or an account, a pattern may name another.
func (a Account) checkResource(pattern string) error {
	fields, anyAccount := strings.SplitN(pattern, ":", 5), Account{anyName, anyName}
	if a.Region != "" {
		a.Region = anyName
	}
	if a.ID != "" {
		a.ID = anyName
	}
	switch {
	case a.hasMatch(pattern):
		return nil
	case !matches(fields[0], "acs") || len(fields) < 2 || fields[1] == "" || len(fields) < 5 && !strings.Contains(pattern, "*"):
		return errors.New("must be * or have the form acs:mns:REGION:ACCOUNT:/PATH")
	case !matches(strings.ToLower(fields[1]), "mns"):
		return nil
	case !matches(fields[1], "mns"):
		return errors.New("must have mns in lower case")
	case Account{a.Region, anyName}.hasMatch(pattern):
		return errors.New("names an account; write * there, or set the server's account")
	case anyAccount.hasMatch(pattern), Account{anyName, a.ID}.hasMatch(pattern):
		return errors.New("names a region; write * there, or set the server's region")
	case len(fields) == 5 && (a.Region != "" && fields[2] == "" || a.ID != "" && fields[3] == ""):
		return errors.New("has an empty region or account; write * there")
	case len(fields) == 5 && !strings.HasPrefix(fields[4], "/") && !strings.HasPrefix(fields[4], "*"):
		return errors.New("needs a slash at the start of its path")
	}
	return errors.New("matches the path of no operation")
}

// In a shape, anyName stands for one or more letters, digits and hyphens.
const anyName = "N"

// pathShapes are the paths of the operations.
var pathShapes = []string{
	"/", "/queues", "/queues/N", "/queues/N/messages", "/commonbuy/openservice",
	"/topics", "/topics/N", "/topics/N/messages", "/topics/N/subscriptions", "/topics/N/subscriptions/N",
}

func (a Account) hasMatch(pattern string) bool {
	return slices.ContainsFunc(pathShapes, func(path string) bool { return canMatch(pattern, a.Resource(path)) })
}

// canMatch reports whether pattern matches some text of that shape, which has fewer than 63 bytes.
func canMatch(pattern, shape string) bool {
	reached := uint64(1) // bit i: the pattern so far can match the shape up to its byte i
	for _, c := range []byte(pattern) {
		if c == '*' {
			reached |= -reached // every later byte too
			continue
		}
		fitsName := c == '?' || c == '-' || c < utf8.RuneSelf && (unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)))
		var next uint64
		for i, want := range []byte(shape) {
			switch here := reached & (1 << i); {
			case want == anyName[0] && fitsName:
				next |= here | here<<1 // the name goes on, or ends
			case want != anyName[0] && (c == want || c == '?'):
				next |= here << 1
			}
		}
		reached = next
	}
	return reached&(1<<len(shape)) != 0
}

func (s *statement) readConditions(conditions map[string]map[string]list) error {
	s.overTLS, s.overPlain = true, true
	for operator, keys := range conditions {
		for key, values := range keys {
			if operator != "Bool" || !strings.EqualFold(key, "acs:SecureTransport") {
				return fmt.Errorf("its condition %.40q on %.80q is not enforced here; only Bool on acs:SecureTransport is", operator, key)
			}
			if slices.ContainsFunc(values, func(value string) bool { return value != "true" && value != "false" }) {
				return errors.New(`acs:SecureTransport must be "true" or "false"`)
			}
			s.overTLS, s.overPlain = slices.Contains(values, "true"), slices.Contains(values, "false")
		}
	}
	return nil
}
