// Package cmdutil holds the flags, exit codes and output formats that several commands share.
package cmdutil

import "errors"

// The program's exit codes.
const (
	ExitFine     = 0
	ExitFindings = 1
	ExitFailed   = 2
)

// ErrFindings ends a command that ran well and has already printed what it found wrong.
var ErrFindings = errors.New("findings")
