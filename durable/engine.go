package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/leaseq/leaseq/internal/logfile"
	"github.com/leaseq/leaseq/storage"
)

// The file's tables. Each is keyed by a message's seq.
const (
	messageTable logfile.Table = iota // each with its first status and its body; never rewritten
	statusTable                       // later statuses, kept apart so that a lease rewrites no body
	keyTable                          // dedup keys that linger
)

// engine is the [storage.Engine] of a durable queue.
type engine struct {
	log      *logfile.File
	reader   io.ReaderAt // the log's device
	unloaded *contents   // nil after Load

	// These are not set for a copy that is being written.
	file   *file
	path   string
	marked bool // this engine has taken over the marker
}

func newEngine(c *contents) (*engine, error) {
	log, err := logfile.Open(c.scanned)
	return &engine{log: log, reader: c.device, unloaded: c}, err
}

func (e *engine) Load(l storage.Loader) error {
	c := e.unloaded
	e.unloaded = nil
	if err := c.load(l); err != nil {
		return err
	}
	if e.file != nil {
		_ = os.WriteFile(e.path+markerSuffix, nil, 0o600) // it is only a safeguard, and the disk may be full
		e.marked = true
	}
	return nil
}

// Each message keeps room for all that can happen to it while the disk is full: a status,
// the one that replaces that or else the message's removal, and a lingering dedup key.
const (
	statusRoom  = 160
	keyRoom     = 40 + removalRoom // besides the key's text
	removalRoom = 24               // which a lingering key keeps in its turn

	headerRoom   = 256 // enough for the header's record
	metadataSize = 64  // the most that a message's record adds to its text and its body

	// noRoomReason is stored in place of a reason that statusRoom does not cover, if the disk is full.
	noRoomReason = "(disk full)"
)

func spareRoom(dedupKeySize int) uint16 {
	if dedupKeySize == 0 {
		return statusRoom
	}
	return uint16(statusRoom + keyRoom + dedupKeySize)
}

func (e *engine) Reserve(sizes []storage.Size) (release func(), err error) {
	var cost int64
	for _, s := range sizes {
		cost += logfile.Cost(metadataSize+s.Bytes, spareRoom(s.DedupKey))
	}
	if err := e.log.Reserve(cost); err != nil {
		var withPath *fs.PathError
		if errors.As(err, &withPath) { // a server may show this error to its clients
			err = withPath.Err
		}
		return nil, err
	}
	return func() { e.log.Unreserve(cost) }, nil
}

func (e *engine) ReadBody(seq uint64) ([]byte, error) {
	value, err := e.log.Read(e.reader, messageTable, seq)
	if errors.Is(err, os.ErrClosed) { // a closed queue still lists what it held
		var reopened *os.File
		if reopened, err = os.Open(e.path); err == nil {
			defer reopened.Close()
			value, err = e.log.Read(reopened, messageTable, seq)
		}
	}
	switch {
	case errors.Is(err, logfile.ErrNotFound):
		return nil, storage.ErrNoBody
	case errors.Is(err, logfile.ErrChecksum):
		return nil, damaged("%w", err)
	case err != nil:
		return nil, err
	}
	f := fields{rest: value}
	f.message(seq)
	return f.rest, nil
}

var batches = sync.Pool{New: func() any { return new(logfile.Batch) }}

func (e *engine) Commit(c *storage.ChangeSet) error {
	var reasons int64
	for i := range c.Changed {
		reasons += int64(max(0, len(c.Changed[i].Reason)-len(noRoomReason)))
	}
	hasRoom := reasons == 0 || e.log.Reserve(reasons) == nil
	if hasRoom {
		defer e.log.Unreserve(reasons)
	}

	b := batches.Get().(*logfile.Batch)
	defer batches.Put(b)
	size := headerRoom + metadataSize*(len(c.Added)+len(c.Changed)+len(c.Removed))
	for i := range c.Added {
		size += len(c.Added[i].Body)
	}
	b.Reset(size)
	r := make(record, 0, headerRoom)
	if c.Purged {
		b.Clear()
	}
	for i := range c.Added {
		m := &c.Added[i]
		r = r[:0].message(&m.Message)
		b.Put(messageTable, m.Seq, spareRoom(len(m.DedupKey)), r, m.Body)
	}
	for _, s := range c.Changed {
		if !hasRoom && len(s.Reason) > len(noRoomReason) {
			s.Reason = noRoomReason
		}
		r = r[:0].status(&s)
		b.Put(statusTable, s.Seq, 0, r)
	}
	for _, seq := range c.Removed {
		b.Delete(messageTable, seq)
		if e.log.Has(statusTable, seq) {
			b.Delete(statusTable, seq)
		}
	}
	for i := range c.KeysAdded {
		r = r[:0].key(&c.KeysAdded[i])
		b.Put(keyTable, c.KeysAdded[i].Seq, removalRoom, r)
	}
	for _, seq := range c.KeysRemoved {
		b.Delete(keyTable, seq)
	}
	return e.log.Commit(b, r[:0].header(&c.Header))
}

func (e *engine) Close() error {
	err := e.log.Close()
	if e.file == nil {
		return err
	}
	if err == nil && e.marked {
		_ = os.Remove(e.path + markerSuffix) // one that stays does no harm
	}
	return errors.Join(err, e.file.Close())
}
