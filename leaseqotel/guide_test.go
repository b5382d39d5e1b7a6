package leaseqotel_test

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheGuidesCodeIsInTheExamples(t *testing.T) {
	if _, err := os.Stat("../docs"); errors.Is(err, fs.ErrNotExist) {
		t.Skip("the guide is not part of the published module")
	}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		ok(t, err)
		return strings.NewReplacer("\t", "", "\r", "").Replace(string(text))
	}
	examples := read("example_test.go")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../docs/opentelemetry.md"), -1)
	equal(t, len(blocks) > 0, true)
	for _, block := range blocks {
		if !strings.Contains(examples, block[1]) {
			t.Errorf("no example has this code:\n%s", block[1])
		}
	}
}
