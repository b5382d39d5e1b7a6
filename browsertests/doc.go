// Package browsertests tests package admin from outside: its pages in Chromium, and its
// metrics in Prometheus's parser. It is a module of its own, so that users' go.sum has neither.
package browsertests
