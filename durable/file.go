package durable

import (
	"cmp"
	"fmt"

	bolt "go.etcd.io/bbolt"

	"github.com/leaseq/leaseq/storage"
)

// file is the [storage.Engine] of a durable queue.
type file[T any] struct {
	*database
	bodies[T]
	digest uint64 // as in the header
}

func (f *file[T]) Commit(b *storage.ChangeSet) error {
	return f.transact(true, func(tx *bolt.Tx) error {
		if b.Purged {
			if err := f.purge(tx); err != nil {
				return err
			}
		}
		t, err := openTables(tx, &f.digest)
		if err != nil {
			return err
		}
		if err := t.apply(b); err != nil {
			return err
		}
		return writeHeader(tx, header{Header: b.Header, digest: f.digest})
	})
}

func (f *file[T]) purge(tx *bolt.Tx) error {
	f.digest = 0
	for _, name := range []bucketName{messageBucket, statusBucket, keyBucket} {
		if err := tx.DeleteBucket([]byte(name)); err != nil {
			return err
		}
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}

func (t *tables) apply(b *storage.ChangeSet) (err error) {
	keep := func(next error) { err = cmp.Or(err, next) }
	for i := range b.Added {
		keep(t.messages.insert(b.Added[i].Seq, messageRecord(&b.Added[i])))
	}
	for i := range b.Changed {
		keep(t.statuses.remove(b.Changed[i].Seq))
		keep(t.statuses.insert(b.Changed[i].Seq, statusRecord(&b.Changed[i])))
	}
	for _, seq := range b.Removed {
		keep(t.messages.remove(seq))
		keep(t.statuses.remove(seq))
	}
	for i := range b.KeysAdded {
		keep(t.keys.insert(b.KeysAdded[i].Seq, keyRecord(&b.KeysAdded[i])))
	}
	for _, seq := range b.KeysRemoved {
		keep(t.keys.remove(seq))
	}
	return err
}

func (f *file[T]) Load(r storage.Loader[T]) error {
	return f.transact(false, func(tx *bolt.Tx) error {
		h, err := readHeader(tx)
		if err != nil {
			return err
		}
		t, err := openTables(tx, &f.digest)
		if err != nil {
			return err
		}
		if h.Header == (storage.Header{}) {
			return finishCreating(f.path)
		}
		if err := r.Header(h.Header); err != nil {
			return err
		}
		if err := f.loadMessages(t, &h, r); err != nil {
			return err
		}
		if err := loadKeys(&t.keys, r); err != nil {
			return err
		}
		if f.digest != h.digest {
			return damaged("a record is missing, out of date, or back after its removal")
		}
		return nil
	})
}

// loadMessages walks the messages and their later statuses side by side.
func (f *file[T]) loadMessages(t *tables, h *header, r storage.Loader[T]) (err error) {
	later, err := t.statuses.first()
	if err != nil {
		return err
	}
	var m storage.Message
	row, err := t.messages.first()
	for ; row.seq != 0; row, err = t.messages.next() {
		m = row.message(row.seq)
		if later.seq == row.seq {
			m.Status = later.status(row.seq)
			row.malformed = row.malformed || !later.complete()
			if later, err = t.statuses.next(); err != nil {
				return err
			}
		}
		if row.malformed {
			return damaged("message %d is malformed", row.seq)
		}
		body, err := f.decode(row.rest)
		if err != nil {
			return fmt.Errorf("%w: message %016X%016X: %w", ErrUnreadableBody, h.QueueID, row.seq, err)
		}
		if err := r.Message(&m, body); err != nil {
			return err
		}
	}
	switch {
	case err != nil:
		return err
	case later.seq != 0:
		return damaged("message %d has a status and nothing else", later.seq)
	}
	return nil
}

func loadKeys[T any](keys *table, r storage.Loader[T]) error {
	row, err := keys.first()
	for ; row.seq != 0; row, err = keys.next() {
		key := row.key(row.seq)
		if !row.complete() {
			return damaged("the dedup key of message %d is malformed", row.seq)
		}
		if err := r.Key(key); err != nil {
			return err
		}
	}
	return err
}
