package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/leaseq/leaseq/internal/disk"
)

const (
	recordsName    = "records"
	recordSuffix   = ".json"
	tempRecordName = "record.new"
)

// A record's file name has "!a" for "A", because some file systems ignore case. Unlike
// a hash, that can be reversed, so the name of a damaged record is still known.
var (
	upperCase        = regexp.MustCompile(`[A-Z]`)
	escapedUpperCase = regexp.MustCompile(`![a-z]`)
)

func (d *dataDir) recordPath(name string) string {
	return filepath.Join(d.path, recordsName, strings.ToLower(upperCase.ReplaceAllString(name, "!$0"))+recordSuffix)
}

func (d *dataDir) Records() (map[string][]byte, error) {
	entries, err := os.ReadDir(filepath.Join(d.path, recordsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	records := map[string][]byte{}
	for _, entry := range entries {
		escaped, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if !isRecord {
			continue
		}
		name := escapedUpperCase.ReplaceAllStringFunc(escaped, func(letter string) string { return strings.ToUpper(letter[1:]) })
		if records[name], err = os.ReadFile(d.recordPath(name)); err != nil {
			records[name] = nil
			d.logger.Error("a record cannot be read", "error", err)
		}
	}
	return records, nil
}

func (d *dataDir) SaveRecord(name string, record []byte) error {
	if err := disk.MakeDir(filepath.Join(d.path, recordsName)); err != nil {
		return err
	}
	return replaceFile(d.recordPath(name), tempRecordName, record)
}

func (d *dataDir) RemoveRecord(name string) error {
	if err := os.Remove(d.recordPath(name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.SyncDir(filepath.Join(d.path, recordsName))
}
