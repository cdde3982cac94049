package cluster

import "syscall"

// dieWithParent has the kernel kill the child when this program ends, however it ends. The child gets a process group
// of its own, so that Ctrl-C reaches only this program, which can then clean up in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
