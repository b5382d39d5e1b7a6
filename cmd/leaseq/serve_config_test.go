package main

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/mnsclient"
)

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const producerConfig = "\uFEFF" + `{"users": [{"id": "producer", "secret": "s3cret", "policies": ["AliyunMNSReadOnlyAccess", {"Version": "1", "Statement": [
	{"Effect": "Allow", "Action": "mns:SendMessage", "Resource": "acs:mns:*:*:/queues/jobs/messages", "Condition": {"Bool": {"acs:SecureTransport": "true"}}}]}]}]}`

func TestAUserFromTheConfigFileDoesWhatItsPolicyAllowsOverTLS(t *testing.T) {
	other := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts that
	defer other.Close()
	key, err := x509.MarshalPKCS8PrivateKey(other.TLS.Certificates[0].PrivateKey)
	must(t, err)
	pemFile := func(kind string, data []byte) string {
		return fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	p := startServe(t, "--queue", "jobs", "--config", fileWith(t, producerConfig),
		"--tls-cert", pemFile("CERTIFICATE", other.Certificate().Raw), "--tls-key", pemFile("PRIVATE KEY", key))

	(&serverProcess{t: t, url: strings.Replace(p.url, "https", "http", 1)}).expect(http.StatusBadRequest, "GET /queues", "")
	client, err := mnsclient.New(mnsclient.Config{Endpoint: p.url, AccessKeyID: "producer", AccessKeySecret: "s3cret", HTTPClient: other.Client()})
	must(t, err)
	q := mnsclient.NewQueue(client, "jobs", codec.String())
	_, err = q.Send(t.Context(), "m")
	must(t, err)
	info, err := client.GetQueueAttributes(t.Context(), "jobs")
	must(t, err)
	if _, err := q.Peek(t.Context()); !errors.Is(err, leaseq.ErrDenied) || info.Active != 1 {
		t.Errorf("Peek gave %v, and the queue is %+v", err, info)
	}
}

func TestAUsersKeyDoesNotOpenTheDashboard(t *testing.T) {
	config := fileWith(t, strings.Replace(producerConfig, "ReadOnly", "Full", 1))
	alone := startServe(t, "--config", config)
	t.Setenv(keyIDVariable, "owner")
	t.Setenv(keySecretVariable, "secret")
	withOwner := startServe(t, "--config", config)
	t.Setenv(keyIDVariable, "producer")
	t.Setenv(keySecretVariable, "s3cret")
	for p, status := range map[*serverProcess]int{alone: http.StatusForbidden, withOwner: http.StatusUnauthorized} {
		operator{t, []string{"--url", p.url}}.expect(1, []string{"stats"})
		p.url = strings.Replace(p.url, "://", "://producer:s3cret@", 1)
		p.expect(status, "GET /admin/", "")
	}
}

func TestAMistakeInTheConfigFileGivesItsPlaceAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n \"users\": [],\n}": "line 3, column 1: invalid character",
		"{\"users\": [\n {\"id\": \"a\", \"secrett\": \"s3cret\"}]}":                `line 2, column 14: the field "secrett" is unknown`,
		`{"users": [{"id": "a", "secret": 53}]}`:                                    `"users.secret" cannot be a JSON number`,
		`{"allowPush": ["http://localhost"]}`:                                       `allowPush: "http://localhost" is not`,
		`{"queues": [{"name": "a", "maxReceiveCount": 1, "deadLetterQueue": "b"}]}`: `queue 1 \("a"\): its deadLetterQueue "b"`,
		"{\"users\": [{\"id\": \"a\"}],\n\"queues\": [{\"id\": 1}, {\"id\": 2}]}":   `line 2, column 13: the field "id" is unknown`,
		strings.Replace(producerConfig, "Effect", "Principal", 1):                   `policy 2: line 2, column 3: the field "Principal" is unknown`,
		"{\"\xb1\xb8\xd7\xa2\": 1}":                                                 "line 1, column 3: the text is not UTF-8",
		"\n\n" + `{"users": [{"id": "a", "secret": "b", "policies": [null]}]}`:      `policy 1: "null" is neither`,
		`[]`:                         "the top level cannot be a JSON array",
		`{"users": [], "Users": []}`: `"Users" is repeated`,
		`{"users": [{"id": "a"}]}`:   `user 1 \("a"\): it needs an ID and a secret`,
		strings.Replace(producerConfig, "Bool", "Null", 1):     `user 1 \("producer"\): policy 2: statement 1: its condition "Null"`,
		strings.Replace(producerConfig, "ReadOnly", "Read", 1): "policy 1: .* neither JSON nor one of",
	} {
		if output := (operator{t, nil}).expect(1, []string{"serve", "--addr", "127.0.0.1:0", "--config", fileWith(t, text)}, "file: .*"+want); strings.Contains(output, "s3cret") {
			t.Error(output)
		}
	}
	expectExit(t, 2, "must be used together", "serve", "--tls-cert", "a.pem")
}
