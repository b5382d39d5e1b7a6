// Package index holds the containers that a queue's store is built from. They
// know nothing of messages, take no locks, and give memory back as they empty.
package index

// Degree is the degree of new B-trees. Only tests change it, to make nodes
// split while a tree is still small.
var Degree = 32
