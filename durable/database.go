package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	pageSize = 4096 // of new files; bbolt would take the machine's, which can be 16 times this

	// lockWait outlasts a process that is exiting, or a child that has yet to exec.
	lockWait = 250 * time.Millisecond
)

// database is an open bbolt file whose panics, and faults on its mapping, become errors.
type database struct {
	bolt   *bolt.DB
	handle *os.File // bbolt's own
	path   string
	wedged bool // a panic left bbolt holding its locks
}

// openDatabase opens the queue file at path for writing, and creates it if need be.
// It writes nothing to a file that exists.
func openDatabase(path string) (*database, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(path); err == nil {
			info, err = os.Stat(path)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%w: it is a directory or a special file", ErrNotQueue)
	case info.Size() == 0:
		return nil, damaged("it is empty; remove it to start a new queue")
	}
	if err := inspect(path); err != nil {
		return nil, err
	}
	return openBolt(path, false)
}

// inspect makes sure, without bbolt's help, that bbolt can safely open path for
// writing. That walks the tree on a goroutine whose panics nobody can recover.
func inspect(path string) error {
	db, err := openBolt(path, true)
	if err != nil {
		return err
	}
	defer db.Close()
	m, err := checkPages(db.handle, db.bolt.Info().PageSize)
	if err != nil {
		return err
	}
	return db.transact(false, func(tx *bolt.Tx) error {
		h, err := readHeader(tx)
		// A write that the disk lost can leave an earlier root page, with a whole earlier queue
		// under it. bbolt's tools renumber transactions, but they also store a free list.
		if err == nil && h.txID != m.TxID && m.Freelist == noFreelist {
			return damaged("the header is from commit %d, and the last was %d", h.txID, m.TxID)
		}
		return err
	})
}

func openBolt(path string, readOnly bool) (*database, error) {
	db := &database{path: path}
	var err error
	db.bolt, err = bolt.Open(path, 0, &bolt.Options{
		ReadOnly: readOnly, Timeout: lockWait, PageSize: pageSize, NoStatistics: true,
		// A stored or sorted free list would cost every commit after a burst time in proportion to the burst.
		NoFreelistSync: true, FreelistType: bolt.FreelistMapType,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			db.handle, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
			return db.handle, err
		},
	})
	var fromSystem syscall.Errno
	switch {
	case err == nil:
		return db, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrLocked
	case errors.As(err, &fromSystem) || !readOnly:
		return nil, err
	case beginsLikeBolt(path):
		return nil, damaged("it is truncated, or both meta pages are invalid: %w", err)
	}
	return nil, ErrNotQueue
}

// transact runs fn in a transaction, which it commits if that is writable and fn succeeds.
// bbolt's own Update would answer a panic by walking the tree that caused it.
func (db *database) transact(writable bool, fn func(*bolt.Tx) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = damaged("bbolt could not read it: %v", p)
		}
	}()
	db.wedged = true
	tx, err := db.bolt.Begin(writable)
	if err != nil {
		db.wedged = false
		return err
	}
	defer func() {
		_ = tx.Rollback() // it only fails if the transaction has ended
		db.wedged = false
	}()
	if err := fn(tx); err != nil || !writable {
		return err
	}
	return tx.Commit()
}

func (db *database) Close() error {
	if db.wedged {
		return db.handle.Close()
	}
	return db.bolt.Close()
}
