package main

import (
	"encoding/json"
	"fmt"
	"os"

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
			policy := string(raw)
			_ = json.Unmarshal(raw, &policy) // which changes it only if it is a string
			user.Policies = append(user.Policies, policy)
		}
		cfg.Users = append(cfg.Users, user)
	}
	cfg.Unsigned = len(cfg.Users) == 0
	trial, err := mnsserver.New(cfg) // to find a mistake before a data directory is opened
	if err != nil {
		return cfg, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, trial.Close()
}
