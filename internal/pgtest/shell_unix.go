//go:build unix

package pgtest

import (
	"errors"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// shellAttributes gives the script its own session, so that a signal to this process's group
// does not stop it from cleaning up. PostgreSQL refuses to run as root, so root runs it as nobody.
func shellAttributes() (*syscall.SysProcAttr, error) {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if os.Geteuid() != 0 {
		return attributes, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseInt(nobody.Uid, 10, 64) // macOS has -2
	gid, gidErr := strconv.ParseInt(nobody.Gid, 10, 64)
	attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return attributes, errors.Join(uidErr, gidErr)
}
