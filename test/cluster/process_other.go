//go:build !linux

package cluster

import "syscall"

// dieWithParent leaves the child in this program's process group, so that at least Ctrl-C reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }
