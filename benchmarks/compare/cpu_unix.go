//go:build unix

package main

import (
	"syscall"
	"time"
)

// processCPUTime returns the user and system time of all threads so far.
func processCPUTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
