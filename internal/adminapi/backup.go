package adminapi

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"

	"github.com/leaseq/leaseq/internal/rules"
	"github.com/leaseq/leaseq/storage"
)

// BackupType is the content type of the reply to GET api/backup: a gob stream of records.
const BackupType = "application/vnd.leaseq.backup.v1"

// A record has one of its fields set, apart from Body, which goes with Message. The last has Error or Done.
type record struct {
	Header  *storage.Header
	Message *storage.Message
	Body    []byte
	Key     *storage.Key
	Error   string
	Done    bool
}

// WriteBackup writes what from exports, and then whether that failed. Every receipt is replaced by one that nobody has.
func WriteBackup(ctx context.Context, w io.Writer, from storage.Exporter) error {
	out := recordWriter{gob.NewEncoder(w)}
	if err := from.Export(ctx, out); err != nil {
		return out.Encode(record{Error: err.Error()})
	}
	return out.Encode(record{Done: true})
}

type recordWriter struct{ *gob.Encoder }

func (w recordWriter) Header(h storage.Header) error { return w.Encode(record{Header: &h}) }
func (w recordWriter) Key(k storage.Key) error       { return w.Encode(record{Key: &k}) }

func (w recordWriter) Message(m *storage.Message, body []byte) error {
	shown := *m
	if shown.Token != 0 {
		shown.Token = rules.NewNonce()
	}
	return w.Encode(record{Message: &shown, Body: body})
}

// BackupReader is a [storage.Exporter] of what WriteBackup wrote.
type BackupReader struct {
	io.Reader
	OnMessage func(done, total int)
}

// Export implements [storage.Exporter]. It leaves ctx to the reader.
func (b BackupReader) Export(_ context.Context, w storage.Importer) (err error) {
	done, total := 0, 0
	for in := gob.NewDecoder(b.Reader); err == nil; {
		var r record
		switch err = in.Decode(&r); {
		case err != nil:
			return fmt.Errorf("the backup was cut short: %w", err)
		case r.Done:
			return nil
		case r.Header != nil:
			total, err = int(r.Header.Totals.Stored()), w.Header(*r.Header)
		case r.Key != nil:
			err = w.Key(*r.Key)
		case r.Message == nil:
			return errors.New(r.Error)
		default:
			if err = w.Message(r.Message, r.Body); r.Message.Place != storage.Cancelled {
				done++
				b.OnMessage(done, total)
			}
		}
	}
	return err
}
