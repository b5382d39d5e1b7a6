package ram

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/leaseq/leaseq/internal/model"
)

func init() { model.SetDefaults("100") }

func TestPropertyAPatternMatchesAsItsRegularExpressionDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab/*?]{0,6}`).Draw(t, "pattern")
		want := regexp.MustCompile("^" + strings.NewReplacer("*", ".*", "?", ".").Replace(pattern) + "$")
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[ab/]{0,6}`), 50, 50).Draw(t, "texts") {
			if matches(pattern, text) != want.MatchString(text) {
				t.Fatalf("%q on %q gives %t", pattern, text, matches(pattern, text))
			}
		}
	})
}

func TestWhatWouldNotBeEnforcedIsRefused(t *testing.T) {
	const allow = `"Effect": "Allow", "Action": "mns:*", `
	for statement, want := range map[string]string{
		allow + `"Resource": "*", "Principal": "*"`:                                         `"Principal" is unknown`,
		allow + `"Resource": "*", "effect": "Deny"`:                                         `"effect" is repeated`,
		allow + `"Resource": "*", "Condition": {"IpAddress": {"acs:SourceIp": "10.0.0.1"}}`: "not enforced",
		allow + `"Resource": "*", "Condition": {"Bool": {"acs:SecureTransport": "yes"}}`:    `"true" or "false"`,
		allow + `"Resource": "*", "NotAction": "mns:*"`:                                     "one of Action",
		allow + `"Resource": []`:                                                            "not empty",
		allow + `"Resource": null`:                                                          "not empty",
		allow + `"Resource": "/queues/*"`:                                                   "have the form",
		allow + `"Resource": "acs:mns:*:*:queues/a"`:                                        "needs a slash",
		allow + `"Resource": "acs:mns:cn-hangzhou:*:/queues/a"`:                             "names a region",
		allow + `"Resource": "acs:mns:*hangzhou:*:/queues/a"`:                               "names a region",
		allow + `"Resource": "acs:mns:*:*123:/queues/a"`:                                    "names an account",
		allow + `"Resource": "acs:mns:*:*:/queues/*/mesages"`:                               "the path of no operation",
		allow + `"Resource": "acs::*:*:/queues/a"`:                                          "have the form",
		allow + `"Resource": "acs:mns:*:123:/queues/a"`:                                     "names an account",
		`"Effect": "Deny", "Action": "mns:DeleteQeue", "Resource": "*"`:                     "no action of MNS",
		allow + `"Resource": "acs:mns:*:*:/queue/jobs"`:                                     "no operation",
		allow + `"Resource": "acs:mns:*:*:/queues/jobs/"`:                                   "no operation",
		allow + `"Resource": "acs:mns:*:*:/queues/a_b*"`:                                    "no operation",
		allow + `"Resource": "acs:MNS:*:*:/queues/a"`:                                       "lower case",
		allow + `"Resource": "acs:mns:*:123*"`:                                              "names an account",
		`"Effect": "Deny", "Action": "*:DeleteQeue", "Resource": "*"`:                       "no action of MNS",
		`"Effect": "Deny", "Action": "DeleteQueue", "Resource": "*"`:                        "no action of MNS",
		`"Effect": "deny", "Action": "*", "Resource": "*"`:                                  "statement 1: its Effect",
	} {
		if _, err := Parse(`{"Version": "1", "Statement": [{`+statement+`}]}`, Account{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", statement, err, want)
		}
	}
}

func TestDecisions(t *testing.T) {
	a := Account{"cn-hangzhou", "123"}
	p, err := Parse(`{"Version": "1", "Statement": [
		{"Effect": "Allow", "NotAction": ["MNS:delete*", "oss:PutObject"], "Resource": ["acs:mns:cn-*:123:/queues/app-?", "acs:oss:eu:9:bucket"]},
		{"Effect": "Allow", "Action": "*", "Resource": "acs:mns:eu-central-1:*:*"},
		{"Effect": "Deny", "Action": "mns:*", "NotResource": "acs:mns:*:*:*-1", "Condition": {"Bool": {"acs:SecureTransport": ["false"]}}}]}`, a)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		action, path  string
		overTLS, want bool
	}{
		{"createqueue", "/queues/app-1", false, true}, {"createqueue", "/queues/app-2", false, false}, {"createqueue", "/queues/app-2", true, true},
		{"deletequeue", "/queues/app-1", true, false}, {"createqueue", "/queues/App-1", true, false}, {"sendmessage", "/queues/app-1/messages", true, false},
	} {
		if p.Allows(Request{[]string{"mns:" + c.action}, a.Resource(c.path), c.overTLS}) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestPropertyAPatternThatMatchesAResourceIsAccepted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := rapid.SampledFrom([]Account{{}, {Region: "cn-hangzhou"}, {ID: "123"}, {"cn-hangzhou", "123"}}).Draw(t, "account")
		pattern := a.Resource(strings.ReplaceAll(rapid.SampledFrom(pathShapes).Draw(t, "path"), anyName, "New-1"))
		for range rapid.IntRange(0, 3).Draw(t, "wildcards") {
			from := rapid.IntRange(0, len(pattern)-1).Draw(t, "from")
			if to := rapid.IntRange(from, len(pattern)).Draw(t, "to"); to == from+1 && pattern[from] != '*' {
				pattern = pattern[:from] + "?" + pattern[to:]
			} else {
				pattern = pattern[:from] + "*" + pattern[to:]
			}
		}
		if err := a.checkResource(pattern); err != nil {
			t.Fatalf("%q %v", pattern, err)
		}
	})
}
