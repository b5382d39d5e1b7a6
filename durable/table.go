package durable

import (
	"encoding/binary"
	"fmt"

	bolt "go.etcd.io/bbolt"
)

type bucketName string

const (
	headerBucket  bucketName = "leaseq"
	messageBucket bucketName = "messages" // each with its first status; never rewritten
	statusBucket  bucketName = "statuses" // later ones, apart so that a lease dirties no body's page
	keyBucket     bucketName = "keys"     // dedup keys that have outlived their messages
)

var headerKey = []byte("header")

func readHeader(tx *bolt.Tx) (header, error) {
	bucket := tx.Bucket([]byte(headerBucket))
	if bucket == nil {
		return header{}, fmt.Errorf("%w: it is a bbolt file without the bucket %q", ErrNotQueue, headerBucket)
	}
	r := record(bucket.Get(headerKey))
	if !r.intact(headerKey) {
		return header{}, damaged("the header is missing, or fails its checksum")
	}
	f := r.fields()
	version := f.uint()
	if version > formatVersion {
		return header{}, fmt.Errorf("%w: it has version %d, and this release reads up to %d", ErrNewerVersion, version, formatVersion)
	}
	h := f.header(version)
	if !f.complete() || version == 0 {
		return header{}, damaged("the header is malformed")
	}
	return h, nil
}

func writeHeader(tx *bolt.Tx, h header) error {
	h.txID = uint64(tx.ID())
	r := headerRecord(&h)
	r.seal(headerKey)
	return tx.Bucket([]byte(headerBucket)).Put(headerKey, r)
}

// table is a bucket of records by seq, within one transaction.
// It adds to digest the checksums that it writes or scans, and subtracts those that it removes.
type table struct {
	name   bucketName
	bucket *bolt.Bucket
	cursor *bolt.Cursor
	digest *uint64
	key    [8]byte
}

type tables struct{ messages, statuses, keys table }

func openTables(tx *bolt.Tx, digest *uint64) (*tables, error) {
	all := &tables{table{name: messageBucket}, table{name: statusBucket}, table{name: keyBucket}}
	for _, t := range []*table{&all.messages, &all.statuses, &all.keys} {
		if t.bucket = tx.Bucket([]byte(t.name)); t.bucket == nil {
			return nil, damaged("the bucket %q is missing", t.name)
		}
		t.cursor, t.digest = t.bucket.Cursor(), digest
	}
	all.messages.bucket.FillPercent = 1                                     // they are only ever appended
	all.statuses.bucket.FillPercent, all.keys.bucket.FillPercent = 0.9, 0.9 // and these mostly are
	return all, nil
}

// keyOf returns a key that is good until the next call.
func (t *table) keyOf(seq uint64) []byte { return binary.BigEndian.AppendUint64(t.key[:0], seq) }

// insert writes the first record for seq. bbolt keeps two to four records to a leaf
// however large they are, and rewrites them together, so a large one gets a bucket to itself.
func (t *table) insert(seq uint64, r record) (err error) {
	key, bucket := t.keyOf(seq), t.bucket
	r.seal(key)
	*t.digest += r.sum()
	if len(r) > largeRecord {
		if bucket, err = bucket.CreateBucket(key); err != nil {
			return err
		}
	}
	return bucket.Put(key, r)
}

const largeRecord = 2 * pageSize // bytes

// remove deletes the record for seq, if there is one.
func (t *table) remove(seq uint64) error {
	key := t.keyOf(seq)
	found, value := t.cursor.Seek(key)
	if string(found) != string(key) {
		return nil
	}
	*t.digest -= t.resolve(key, value).sum()
	if value == nil {
		return t.bucket.DeleteBucket(key)
	}
	return t.cursor.Delete()
}

// resolve returns the record that a cursor has reached, which may be in a bucket of its own.
func (t *table) resolve(key, value []byte) record {
	if value == nil {
		if own := t.bucket.Bucket(key); own != nil {
			return own.Get(key)
		}
	}
	return value
}

// row is a scanned record, or with seq 0 the end of a scan.
type row struct {
	seq uint64
	fields
}

func (t *table) first() (row, error) { return t.row(t.cursor.First()) }
func (t *table) next() (row, error)  { return t.row(t.cursor.Next()) }

func (t *table) row(key, value []byte) (row, error) {
	if key == nil {
		return row{}, nil
	}
	r := t.resolve(key, value)
	if len(key) != len(t.key) || !r.intact(key) {
		return row{}, damaged("record %.8X of %q fails its checksum", key, t.name)
	}
	*t.digest += r.sum()
	return row{binary.BigEndian.Uint64(key), r.fields()}, nil
}
