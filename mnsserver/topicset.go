package mnsserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leaseq/leaseq/internal/mns"
)

const (
	topicRecordPrefix = "topic-"
	recordVersion     = 2 // of the data directory's format, which had no records before
)

// A topic is immutable: a change replaces the whole value. Its JSON is its record in a [TopicStore].
type topic struct {
	Version int `json:"version"`
	topicSettings
	times
	Subscriptions []subscription `json:"subscriptions"` // in the order of their names

	name        string
	unavailable bool // its record cannot be read
}

type topicSettings struct {
	MaximumMessageSize int  `json:"maximumMessageSize"`
	LoggingEnabled     bool `json:"loggingEnabled"`
}

type subscription struct {
	Name string `json:"name"`
	subscriptionSettings
	ServerURL string `json:"serverURL"` // by which the subscriber reached the server
	times

	backlog *backlog
}

type subscriptionSettings struct {
	Endpoint  string `json:"endpoint"`
	FilterTag string `json:"filterTag"`
	Strategy  string `json:"notifyStrategy"`
	Format    string `json:"notifyContentFormat"`
}

type times struct {
	CreateTime     time.Time `json:"createTime"`
	LastModifyTime time.Time `json:"lastModifyTime"`
}

// find returns the index of a subscription, or the one that it would have.
func (t *topic) find(name string) (i int, found bool) {
	return slices.BinarySearchFunc(t.Subscriptions, name, func(s subscription, name string) int { return cmp.Compare(s.Name, name) })
}

func (t *topic) subscription(name string) (*subscription, error) {
	if i, found := t.find(name); found {
		return &t.Subscriptions[i], nil
	}
	return nil, cmp.Or(mns.CheckSubscriptionName(name), mns.Errorf(mns.SubscriptionNotExist, "topic %q has no subscription %.255q", t.name, name))
}

// A topicSet is the topics and their subscriptions' backlogs, kept in step with the Store.
//
// A topic's record says which subscriptions exist. A backlog is made before the record names it, and is removed
// after the record has dropped it. So a crash can leave only a backlog that nobody needs, which the next start removes.
type topicSet struct {
	queues  *registry  // its changeMu serializes changes here too
	store   TopicStore // nil if the Store keeps no topics
	courier *courier

	mu       sync.RWMutex        // guards the maps, as in a registry
	topics   map[string]*topic   // nil once closed
	backlogs map[string]*backlog // by backlogName
}

// openTopics takes the Store's records, and the infos of the backlogs.
func openTopics(r *registry, c *courier, records map[string][]byte, backlogs []QueueInfo) *topicSet {
	s := &topicSet{queues: r, courier: c, topics: map[string]*topic{}, backlogs: map[string]*backlog{}}
	s.store, _ = r.cfg.Store.(TopicStore)
	s.mu.Lock() // the workers look up their subscriptions
	defer s.mu.Unlock()
	for recordName, text := range records {
		if name, isTopic := strings.CutPrefix(recordName, topicRecordPrefix); isTopic {
			s.load(name, text)
		}
	}
	for _, info := range backlogs {
		topicName, name, _ := strings.Cut(info.Name, "/")
		if s.topics[topicName] == nil {
			s.load(topicName, nil)
		}
		t := s.topics[topicName]
		switch i, subscribed := t.find(name); {
		case subscribed:
			s.reopenBacklog(t.name, &t.Subscriptions[i], info.Err)
		case t.unavailable:
			s.backlogs[info.Name] = &backlog{}
		default:
			if err := s.store.Remove(info.Name); err != nil {
				r.cfg.Logger.Error("the backlog of a former subscription cannot be removed", "subscription", info.Name, "error", err)
			}
		}
	}
	for _, t := range s.topics {
		for i := range t.Subscriptions {
			if sub := &t.Subscriptions[i]; sub.backlog == nil {
				s.reopenBacklog(t.name, sub, errors.New("it is missing"))
			}
		}
	}
	return s
}

func (s *topicSet) load(name string, record []byte) {
	t := &topic{name: name}
	if err := readRecord(record, t, &t.Version); err != nil {
		s.queues.cfg.Logger.Error("a topic's record cannot be read, and the topic is unavailable; restore the record, or delete the topic", "topic", name, "error", err)
		t = &topic{name: name, unavailable: true}
	}
	slices.SortFunc(t.Subscriptions, func(a, b subscription) int { return cmp.Compare(a.Name, b.Name) })
	s.topics[name] = t
}

// readRecord decodes a record into a value, of which version is a field.
func readRecord[R topic | account](record []byte, into *R, version *int) error {
	if len(record) == 0 {
		return errors.New("it is missing or empty")
	}
	if err := json.Unmarshal(record, into); err != nil || *version == recordVersion {
		return err
	}
	return fmt.Errorf("its format has version %d, and this program reads version %d", *version, recordVersion)
}

func saveRecord[R topic | account](store TopicStore, name string, value *R) error {
	if store == nil {
		return mns.Errorf(mns.InvalidRequestURL, "this server's Store is not a TopicStore, so it keeps only queues")
	}
	record, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return store.SaveRecord(name, append(record, '\n'))
}

func (s *topicSet) get(name string) (*topic, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch t := s.topics[name]; {
	case s.topics == nil:
		return nil, errStopped
	case t == nil:
		return nil, cmp.Or(mns.CheckTopicName(name), mns.Errorf(mns.TopicNotExist, "topic %.128q does not exist", name))
	case t.unavailable:
		return nil, errUnavailable("topic", name)
	default:
		return t, nil
	}
}

func (s *topicSet) sorted() ([]*topic, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.topics == nil {
		return nil, errStopped
	}
	return slices.SortedFunc(maps.Values(s.topics), func(a, b *topic) int { return cmp.Compare(a.name, b.name) }), nil
}

// put saves a topic and makes it the current one. The caller holds changeMu.
func (s *topicSet) put(t *topic) error {
	t.Version = recordVersion
	if err := saveRecord(s.store, topicRecordPrefix+t.name, t); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics[t.name] = t
	return nil
}

// create makes a topic, or finds the one that has that name and those settings.
func (s *topicSet) create(name string, settings topicSettings) (isNew bool, _ error) {
	s.queues.changeMu.Lock()
	defer s.queues.changeMu.Unlock()
	switch existing, err := s.get(name); {
	case err == nil && existing.topicSettings != settings:
		return false, mns.Errorf(mns.TopicAlreadyExist, "topic %q exists with other attributes", name)
	case !hasCode(err, mns.TopicNotExist):
		return false, err
	case len(s.topics) >= s.queues.cfg.MaxQueues:
		return false, mns.Errorf(mns.TopicNumExceededLimit, "there are %d topics; the limit is %d", len(s.topics), s.queues.cfg.MaxQueues)
	}
	now := s.queues.now()
	return true, s.put(&topic{name: name, topicSettings: settings, times: times{now, now}})
}

// change calls edit with changeMu held and a copy of the topic, which edit may alter and put.
func (s *topicSet) change(name string, edit func(*topic) error) error {
	s.queues.changeMu.Lock()
	defer s.queues.changeMu.Unlock()
	current, err := s.get(name)
	if err != nil {
		return err
	}
	t := *current
	t.Subscriptions = slices.Clone(t.Subscriptions)
	return edit(&t)
}

func (s *topicSet) remove(name string) error {
	s.queues.changeMu.Lock()
	defer s.queues.changeMu.Unlock()
	t := s.topics[name]
	if t == nil {
		return ignoreCode(errOf(s.get(name)), mns.TopicNotExist)
	}
	if len(t.Subscriptions) > 0 { // otherwise a crash could leave subscriptions that have no backlogs
		if err := s.put(&topic{name: name, topicSettings: t.topicSettings, times: t.times}); err != nil {
			return err
		}
	}
	for backlog := range s.backlogs {
		if strings.HasPrefix(backlog, backlogName(name, "")) {
			if err := s.removeBacklog(backlog); err != nil {
				return err
			}
		}
	}
	if err := s.store.RemoveRecord(topicRecordPrefix + name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.topics, name)
	return nil
}

func (s *topicSet) memoryUse() (bytes int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, b := range s.backlogs {
		if b.queue != nil {
			bytes += b.queue.MemoryUse()
		}
	}
	return bytes
}

// close lets the deliveries in flight finish, so the queues must still be open.
func (s *topicSet) close() error {
	s.queues.changeMu.Lock()
	defer s.queues.changeMu.Unlock()
	s.courier.stop()
	s.mu.Lock()
	backlogs := s.backlogs
	s.topics, s.backlogs = nil, nil
	s.mu.Unlock()
	var errs []error
	for _, b := range backlogs {
		errs = append(errs, b.close())
	}
	return errors.Join(errs...)
}
