package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// A progressLine shows progress on one line of a terminal, by overwriting that line.
type progressLine struct {
	terminal *os.File // nil if the output is not a terminal; nothing is written then
	shown    int      // the length of the text that is on the line now
}

func newProgressLine(w io.Writer) *progressLine {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		return &progressLine{terminal: f}
	}
	return &progressLine{}
}

// write replaces the line with text. It uses only spaces and carriage returns, which every
// terminal understands.
func (l *progressLine) write(text string) {
	if l.terminal == nil {
		return
	}
	padded := fmt.Sprintf("%-*s", l.shown, text)
	if width, _, err := term.GetSize(int(l.terminal.Fd())); err == nil && width > 0 {
		padded = padded[:min(len(padded), width-1)] // a line that wraps cannot be overwritten
	}
	fmt.Fprint(l.terminal, "\r", padded, "\r")
	l.shown = len(text)
}

func (l *progressLine) clear() {
	if l.shown > 0 {
		l.write("")
	}
}

const progressInterval = 300 * time.Millisecond

// follow shows the time so far and the latest result of describe, until stop is called. Work that is quick shows nothing.
func (l *progressLine) follow(describe func() string) (stop func()) {
	if l.terminal == nil {
		return func() {}
	}
	start, stopped := time.Now(), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		defer l.clear()
		for {
			select {
			case <-time.After(progressInterval):
				l.write(fmt.Sprintf("%v: %s", time.Since(start).Truncate(time.Second), describe()))
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		showing.Wait()
	}
}

// showWhile is follow for work that cannot tell how far it has got.
func (l *progressLine) showWhile(doing string) (stop func()) {
	return l.follow(func() string { return doing })
}
