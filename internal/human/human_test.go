package human

import (
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	now := time.Unix(1e9, 0)
	for _, c := range [][2]string{
		{Count(1_002_003), "1,002,003"}, {Messages(1), "1 message"}, {Rate(0.26), "0.3"}, {Rate(1234.5), "1,235"},
		{Relative(now.Add(-119*time.Second), now), "119 s ago"}, {Relative(now.Add(49*time.Hour), now), "in 2 days"},
		{Line("é\"\\\t\n\x1b\xff\u009b\u202e\u2028\ufffd"), `é"\\t\n\x1b\xff\u009b\u202e\u2028` + "\ufffd"},
		{Lines("a\r\n\tb\r"), "a\n\tb\\r"}, {Cut("aé", 2), "a…"}, {Cut("aé", 3), "aé"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
