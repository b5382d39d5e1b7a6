package main

import (
	"syscall"
	"time"
)

// processCPUTime returns the user and kernel time of all threads, plus a constant.
func processCPUTime() (time.Duration, error) {
	process, err := syscall.GetCurrentProcess()
	if err != nil {
		return 0, err
	}
	var created, exited, kernel, user syscall.Filetime
	err = syscall.GetProcessTimes(process, &created, &exited, &kernel, &user)
	return time.Duration(kernel.Nanoseconds() + user.Nanoseconds()), err
}
