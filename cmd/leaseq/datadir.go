package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/codec"
	"github.com/leaseq/leaseq/durable"
	"github.com/leaseq/leaseq/internal/disk"
	"github.com/leaseq/leaseq/mnsserver"
)

// A dataDir is an mnsserver.TopicStore that keeps each queue in its own folder. Creating, changing
// and deleting a queue or a record each take effect through one atomic rename, so a crash cannot leave any
// of them half done.
type dataDir struct {
	path    string
	lock    *os.File
	logger  *slog.Logger
	serving context.Context  // ends the waits for locks
	damaged map[string]error // the folders whose queues List could not name
}

const (
	lockName     = "leaseq.lock"
	trashName    = "leaseq.trash" // a deleted queue's folder, until it is erased
	folderSuffix = ".queue"
	infoName     = "info.json"
	tempInfoName = "info.json.new" // if there is no info.json beside it, the queue's creation was interrupted
	messagesName = "messages.db"

	infoVersion = 1
)

// infoFile is the stored form of an mnsserver.QueueInfo. Its JSON tags define the format. A test
// opens testdata/data-v1 to check that version 1 stays readable.
type infoFile struct {
	Version        int              `json:"version"`
	Name           string           `json:"name"`
	Attributes     storedAttributes `json:"attributes"`
	CreateTime     time.Time        `json:"createTime"`
	LastModifyTime time.Time        `json:"lastModifyTime"`
}

type storedAttributes struct {
	DelaySeconds           int  `json:"delaySeconds"`
	MaximumMessageSize     int  `json:"maximumMessageSize"`
	MessageRetentionPeriod int  `json:"messageRetentionPeriod"`
	VisibilityTimeout      int  `json:"visibilityTimeout"`
	PollingWaitSeconds     int  `json:"pollingWaitSeconds"`
	LoggingEnabled         bool `json:"loggingEnabled"`
}

// openDataDir waits, until ctx ends, for any other server to release the directory.
func openDataDir(ctx context.Context, path string, logger *slog.Logger) (*dataDir, error) {
	lock, err := lockDir(ctx, path, logger)
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	d := &dataDir{path: path, lock: lock, logger: logger, serving: ctx, damaged: map[string]error{}}
	if err := d.emptyTrash(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func lockDir(ctx context.Context, path string, logger *slog.Logger) (*os.File, error) {
	if err := disk.MakeDir(path); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(path, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	noWait, cancel := context.WithCancel(ctx)
	cancel()
	if err = disk.Lock(noWait, lock, disk.Exclusive); errors.Is(err, disk.ErrLocked) {
		logger.Info("waiting for another leaseq serve to release the data directory", "path", path)
		err = disk.Lock(ctx, lock, disk.Exclusive)
	}
	if errors.Is(err, disk.ErrLocked) {
		err = errors.New("another leaseq serve is using it")
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (d *dataDir) Close() error { return d.lock.Close() }

// folder returns the path of a queue's folder. The hash separates names that differ only in
// case, which some file systems treat as equal. It also avoids the file names that Windows
// reserves, such as "con" and "nul". A backlog's name has a slash, and may be too long for a file.
func (d *dataDir) folder(name string) string {
	hash := sha256.Sum256([]byte(name))
	return filepath.Join(d.path, fmt.Sprintf("%.120s-%x%s", strings.ToLower(strings.ReplaceAll(name, "/", ".")), hash[:12], folderSuffix))
}

func (d *dataDir) List() (infos []mnsserver.QueueInfo, err error) {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != folderSuffix {
			continue
		}
		folder := filepath.Join(d.path, entry.Name())
		text, err := os.ReadFile(filepath.Join(folder, infoName))
		if errors.Is(err, fs.ErrNotExist) && (exists(folder, tempInfoName) || !exists(folder, messagesName)) {
			continue // the queue's creation was interrupted, so it does not exist
		}
		var info mnsserver.QueueInfo
		if err == nil {
			info, err = d.parseInfo(folder, text)
		}
		if err != nil {
			// The folder's name has the queue's in lower case, which is usually the same.
			name := strings.ReplaceAll(entry.Name()[:max(0, strings.LastIndex(entry.Name(), "-"))], ".", "/")
			info = mnsserver.QueueInfo{Name: name, Err: fmt.Errorf("%s: %w; restore or correct that file", filepath.Join(folder, infoName), err)}
		} else {
			info.Err = checkMessagesExist(folder)
		}
		if d.folder(info.Name) == folder {
			infos = append(infos, info)
		} else {
			d.damaged[folder] = info.Err
			d.logger.Error("a queue cannot be served, and its name is unknown", "error", info.Err)
		}
	}
	return infos, nil
}

// checkMessagesExist reports a file that is missing or empty. Open would start a new queue there, which would hide the loss.
func checkMessagesExist(folder string) error {
	switch stat, err := os.Stat(filepath.Join(folder, messagesName)); {
	case err != nil:
		return fmt.Errorf("its messages are missing: %w; restore that file, or delete the queue", err)
	case stat.Size() == 0:
		return fmt.Errorf("%s: %w: it is empty; restore it, or delete the queue", filepath.Join(folder, messagesName), durable.ErrDamaged)
	}
	return nil
}

func (d *dataDir) parseInfo(folder string, text []byte) (mnsserver.QueueInfo, error) {
	var file infoFile
	err := json.Unmarshal(text, &file)
	switch {
	case err != nil:
	case file.Version != infoVersion:
		err = fmt.Errorf("its format has version %d, and this program reads version %d", file.Version, infoVersion)
	case d.folder(file.Name) != folder:
		err = fmt.Errorf("it describes queue %q, whose folder is %s", file.Name, d.folder(file.Name))
	}
	return mnsserver.QueueInfo{
		Name: file.Name, Attributes: mnsserver.Attributes(file.Attributes), CreateTime: file.CreateTime, LastModifyTime: file.LastModifyTime,
	}, err
}

func (d *dataDir) Open(name string, cfg leaseq.Config) (*leaseq.Queue[string], error) {
	folder := d.folder(name)
	if err := d.damaged[folder]; err != nil {
		return nil, err
	}
	if !exists(folder, infoName) {
		if err := cmp.Or(disk.MakeDir(folder), os.WriteFile(filepath.Join(folder, tempInfoName), nil, 0o600), disk.SyncDir(folder)); err != nil {
			return nil, err
		}
	}
	path := filepath.Join(folder, messagesName)
	q, err := durable.Open(path, codec.String(), cfg)
	if errors.Is(err, durable.ErrLocked) {
		d.logger.Info("waiting for another program to release a queue's file", "path", path)
		return durable.OpenContext(d.serving, path, codec.String(), cfg)
	}
	return q, err
}

func exists(folder, name string) bool {
	_, err := os.Stat(filepath.Join(folder, name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (d *dataDir) Save(info mnsserver.QueueInfo) error {
	text, err := json.MarshalIndent(infoFile{infoVersion, info.Name, storedAttributes(info.Attributes), info.CreateTime, info.LastModifyTime}, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(d.folder(info.Name), infoName), tempInfoName, append(text, '\n'))
}

// replaceFile writes path in one step, by way of a file named tempName beside it.
func replaceFile(path, tempName string, content []byte) error {
	temp, err := os.OpenFile(filepath.Join(filepath.Dir(path), tempName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

func (d *dataDir) Remove(name string) error {
	if err := d.emptyTrash(); err != nil {
		return err
	}
	if err := os.Rename(d.folder(name), filepath.Join(d.path, trashName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	delete(d.damaged, d.folder(name))
	if err := disk.SyncDir(d.path); err != nil {
		return err
	}
	return d.emptyTrash()
}

func (d *dataDir) emptyTrash() error { return os.RemoveAll(filepath.Join(d.path, trashName)) }
