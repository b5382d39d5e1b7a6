package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/strictjson"
	"github.com/leaseq/leaseq/mnsserver"
)

// configFile is the form of the file that serve --config names.
type configFile struct {
	Region  string `json:"region"`
	Account string `json:"account"`
	Users   []struct {
		ID       string            `json:"id"`
		Secret   string            `json:"secret"`
		Token    string            `json:"token"`
		Policies []json.RawMessage `json:"policies"` // each a policy, or a string with the name of one
	} `json:"users"`
	Queues []struct {
		Name            string `json:"name"`
		FIFO            bool   `json:"fifo"`
		MaxReceiveCount int    `json:"maxReceiveCount"`
		DeadLetterQueue string `json:"deadLetterQueue"`
	} `json:"queues"`
	AllowPush []string `json:"allowPush"`
	URL       string   `json:"url"`
}

// readConfigFile returns the part of a server's configuration that the file has. The path "" gives none.
func readConfigFile(path string) (cfg mnsserver.Config, err error) {
	if path == "" {
		return cfg, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return cfg, err
	}
	var file configFile
	if err := strictjson.Decode(text, &file); err != nil {
		return cfg, fmt.Errorf("%s: %w", path, err)
	}
	cfg = mnsserver.Config{Region: file.Region, Account: file.Account, AllowPush: file.AllowPush, URL: file.URL}
	for _, q := range file.Queues {
		cfg.Queues = append(cfg.Queues, mnsserver.QueueConfig(q))
	}
	for _, u := range file.Users {
		user := mnsserver.User{ID: u.ID, Secret: u.Secret, Token: u.Token}
		for _, raw := range u.Policies {
			policy := inPlace(text, raw)
			_ = json.Unmarshal(raw, &policy) // which changes it only if it is a string
			user.Policies = append(user.Policies, policy)
		}
		cfg.Users = append(cfg.Users, user)
	}
	cfg.Unsigned = len(cfg.Users) == 0
	trial, err := mnsserver.New(cfg) // to find a mistake before a data directory is opened
	if err != nil {
		return cfg, fmt.Errorf("%s: %s", path, goNames.Replace(err.Error()))
	}
	return cfg, trial.Close()
}

// goNames puts an error from package mnsserver in the file's terms.
var goNames = strings.NewReplacer(leaseq.ErrInvalidArgument.Error()+": ", "", "mnsserver.Config: ", "",
	"DeadLetterQueue", "deadLetterQueue", "MaxReceiveCount", "maxReceiveCount", "AllowPush", "allowPush", "URL must", "url must", "Region and Account", "region and account")

// inPlace returns a part of a file after enough white space to keep its lines and columns, for the sake of errors.
func inPlace(file, part []byte) string {
	before, _, _ := bytes.Cut(bytes.TrimPrefix(file, []byte("\uFEFF")), part)
	return strings.Repeat("\n", bytes.Count(before, []byte("\n"))) + strings.Repeat(" ", utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])) + string(part)
}
