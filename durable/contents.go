package durable

import (
	"errors"
	"fmt"

	"github.com/leaseq/leaseq/internal/logfile"
	"github.com/leaseq/leaseq/storage"
)

// contents is what a file of any format version holds, as far as it can be read.
type contents struct {
	*logfile.View

	version      int
	header       storage.Header // zero if the queue has never committed
	damage       []string       // apart from the records whose Location says that they are damaged
	totalsAreOld bool           // the last header is lost, and header is an earlier one

	device  logfile.Device
	scanned *logfile.Scanned // nil for version 1
}

// readContents reads and checks a whole file, and changes nothing.
func readContents(dev logfile.Device) (*contents, error) {
	scanned, err := logfile.Scan(dev)
	if errors.Is(err, logfile.ErrNotLog) {
		return readVersion1(dev)
	} else if err != nil {
		return nil, err
	}
	if !scanned.HasSuperblock { // a body in a file of version 1 can look like a label
		if c, err := readVersion1(dev); err == nil {
			return c, nil
		}
	}
	c := contentsOf(&scanned.View)
	c.damage, c.totalsAreOld, c.device, c.scanned = append(scanned.Damage, c.damage...), scanned.RootIsOld, dev, scanned
	return c, nil
}

func contentsOf(v *logfile.View) *contents {
	c := &contents{View: v, version: logfile.Version}
	if f := (fields{rest: v.Root}); v.Root != nil {
		if c.header = f.header(); !f.complete() {
			c.header = storage.Header{}
			c.noteDamage("the header is malformed")
		}
	}
	return c
}

func (c *contents) noteDamage(format string, args ...any) {
	c.damage = append(c.damage, fmt.Sprintf(format, args...))
}

// idText returns the text form of a message's ID.
func (c *contents) idText(seq uint64) string { return fmt.Sprintf("%016X%016X", c.header.QueueID, seq) }

var recordNames = [logfile.Tables]string{messageTable: "message", statusTable: "the status of message", keyTable: "the dedup key of message"}

func (c *contents) describeLoss(t logfile.Table, seq uint64) string {
	return recordNames[t] + " " + c.idText(seq) + " is unreadable"
}

// firstDamage returns an ErrDamaged for the first thing that cannot be read, or nil.
func (c *contents) firstDamage() error {
	if len(c.damage) > 0 {
		return damaged("%s", c.damage[0])
	}
	for t := range logfile.Table(logfile.Tables) {
		for seq, at := range c.All(t) {
			if at.Damaged {
				return damaged("%s", c.describeLoss(t, seq))
			}
		}
	}
	return nil
}

// read parses one record with parse. It returns the bytes that are left, which are good until the next read.
func (c *contents) read(t logfile.Table, seq uint64, at logfile.Location, parse func(*fields)) (rest []byte, err error) {
	value, err := c.Value(t, at)
	if err != nil && !errors.Is(err, logfile.ErrChecksum) {
		return nil, err
	}
	f := fields{rest: value, malformed: err != nil}
	if parse(&f); f.malformed || t != messageTable && !f.complete() {
		return nil, damaged("%s", c.describeLoss(t, seq))
	}
	return f.rest, nil
}

// readMessage fills in m with its first status, and returns its body.
func (c *contents) readMessage(m *storage.Message, seq uint64, at logfile.Location) (body []byte, err error) {
	return c.read(messageTable, seq, at, func(f *fields) { *m = f.message(seq) })
}

// readMetadata is readMessage without the body. It spares Open from reading a large one a second time.
func (c *contents) readMetadata(m *storage.Message, seq uint64, at logfile.Location) error {
	const usuallyEnough = 4 << 10
	if at.Size > 2*usuallyEnough && !at.Damaged {
		prefix, err := c.Prefix(messageTable, at, usuallyEnough)
		f := fields{rest: prefix}
		if *m = f.message(seq); err == nil && !f.malformed {
			return nil
		}
	}
	_, err := c.readMessage(m, seq, at)
	return err
}

// readStatus brings m's status up to date. It leaves m as it is if that fails.
func (c *contents) readStatus(m *storage.Message) (err error) {
	if at, changed := c.Get(statusTable, m.Seq); changed {
		var s storage.Status
		if _, err = c.read(statusTable, m.Seq, at, func(f *fields) { s = f.status(m.Seq) }); err == nil {
			m.Status = s
		}
	}
	return err
}

func (c *contents) readKey(seq uint64, at logfile.Location) (k storage.Key, err error) {
	_, err = c.read(keyTable, seq, at, func(f *fields) { k = f.key(seq) })
	return k, err
}

// load is [storage.Engine.Load].
func (c *contents) load(l storage.Loader) error {
	if c.header == (storage.Header{}) && c.Len(messageTable) == 0 {
		return nil
	}
	if err := l.Header(c.header); err != nil {
		return err
	}
	var m storage.Message
	for seq, at := range c.All(messageTable) {
		err := c.readMetadata(&m, seq, at)
		if err == nil {
			err = c.readStatus(&m)
		}
		if err == nil {
			err = l.Message(&m)
		}
		if err != nil {
			return err
		}
	}
	for seq, at := range c.All(keyTable) {
		k, err := c.readKey(seq, at)
		if err == nil {
			err = l.Key(k)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// validate returns an error unless a queue could have written the records.
func (c *contents) validate() error {
	var checker storage.Checker
	if err := c.load(&checker); err != nil {
		return err
	}
	return checker.Done()
}
