// Package index holds the containers that a queue's store is built from. They
// know nothing of messages, take no locks, and give memory back as they empty.
package index
