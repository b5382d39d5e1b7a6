//go:build !unix

package pgtest

import (
	"fmt"
	"syscall"
)

func shellAttributes() (*syscall.SysProcAttr, error) {
	return nil, fmt.Errorf("a throwaway cluster needs Unix: %w", ErrNotInstalled)
}
