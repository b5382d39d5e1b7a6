package durable

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/leaseq/leaseq/internal/disk"
)

// A new file is built under its name, this, and some digits.
const draftInfix = ".creating-"

// create puts a complete, unused queue file at path, unless someone else does first.
func create(path string) error {
	dir, name := split(path)
	if _, err := os.Stat(dir); err != nil { // or the error would name the draft
		return err
	}
	draft, err := os.CreateTemp(dir, name+draftInfix+"*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err = errors.Join(draft.Close(), format(draft.Name())); err == nil {
		err = os.Link(draft.Name(), path) // unlike a rename, it cannot replace a rival's file
	}
	if _, missing := os.Lstat(path); missing == nil {
		return nil
	}
	return err
}

func format(path string) error {
	db, err := openBolt(path, false)
	if err != nil {
		return err
	}
	return errors.Join(db.transact(true, func(tx *bolt.Tx) error {
		for _, name := range []bucketName{headerBucket, messageBucket, statusBucket, keyBucket} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return writeHeader(tx, header{})
	}), db.Close())
}

// finishCreating removes the drafts that crashes have left, and syncs the file's name.
// It falls to whoever first uses the file, since its creator may not have got this far.
func finishCreating(path string) error {
	dir, name := split(path)
	siblings, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, sibling := range siblings {
		if digits, ok := strings.CutPrefix(sibling.Name(), name+draftInfix); ok && digits != "" && strings.Trim(digits, "0123456789") == "" {
			_ = os.Remove(dir + sibling.Name()) // a rival may just have removed its own
		}
	}
	return disk.SyncDir(dir)
}

// split returns a directory that ends in a separator. It is not cleaned, which would misread "link/..".
func split(path string) (dir, name string) {
	if dir, name = filepath.Split(path); dir == "" {
		dir = "./"
	}
	return dir, name
}
