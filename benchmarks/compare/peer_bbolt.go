package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"go.etcd.io/bbolt"
)

var bboltPeer = &peer{
	name: "bbolt", module: "go.etcd.io/bbolt",
	note: "A baseline for the cost of a commit in an embedded database, with default options. A send is one Put of the body in one Update, " +
		"a receive is another, and a delete is one Delete. Callers do not share commits.",
	open: func(s setup) (queue, error) {
		db, err := bbolt.Open(filepath.Join(s.dir, "bare.db"), 0o600, nil)
		if err != nil {
			return nil, err
		}
		if err := db.Update(func(tx *bbolt.Tx) error { _, err := tx.CreateBucket(bucketName); return err }); err != nil {
			return nil, errors.Join(err, db.Close())
		}
		return &bboltQueue{bodies: s.bodies, db: db}, nil
	},
}

var bucketName = []byte("jobs")

// bboltQueue keys its messages by sequence number, starting at 1. It cannot block, so a send
// must have finished before its message is consumed.
type bboltQueue struct {
	bodies
	db       *bbolt.DB
	consumed atomic.Uint64
}

func sequenceKey(sequence uint64) []byte { return binary.BigEndian.AppendUint64(nil, sequence) }

// commit runs step n times in one transaction.
func (b *bboltQueue) commit(n int, step func(bucket *bbolt.Bucket, i int) error) error {
	return b.db.Update(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(bucketName)
		for i := range n {
			if err := step(bucket, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *bboltQueue) put(first, n int) error {
	return b.commit(n, func(bucket *bbolt.Bucket, i int) error {
		sequence, err := bucket.NextSequence()
		if err != nil {
			return err
		}
		return bucket.Put(sequenceKey(sequence), b.bodyBytes(first+i))
	})
}

// remove rewrites the oldest messages, as a lease would, and then deletes them.
func (b *bboltQueue) remove(numbers []int) error {
	n := uint64(len(numbers))
	first := b.consumed.Add(n) - n + 1
	err := b.commit(len(numbers), func(bucket *bbolt.Bucket, i int) error {
		key := sequenceKey(first + uint64(i))
		body := bucket.Get(key)
		if body == nil {
			return fmt.Errorf("%w: key %x is missing", errLost, key)
		}
		numbers[i] = numberOf(body)
		return bucket.Put(key, body)
	})
	if err != nil {
		return err
	}
	return b.commit(len(numbers), func(bucket *bbolt.Bucket, i int) error { return bucket.Delete(sequenceKey(first + uint64(i))) })
}

func (b *bboltQueue) send(number int) error { return b.put(number, 1) }

func (b *bboltQueue) consume() (int, error) {
	var number [1]int
	err := b.remove(number[:])
	return number[0], err
}

func (b *bboltQueue) sendBatch(first int) error { return b.put(first, batchSize) }

func (b *bboltQueue) consumeBatch(numbers *[batchSize]int) error { return b.remove(numbers[:]) }

func (b *bboltQueue) remaining() (n int, err error) {
	err = b.db.View(func(tx *bbolt.Tx) error {
		n = tx.Bucket(bucketName).Stats().KeyN
		return nil
	})
	return n, err
}

func (b *bboltQueue) close() error { return b.db.Close() }
