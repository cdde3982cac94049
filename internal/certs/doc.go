// Package certs provides the hooks' serving certificate, from files or from a CA that the guard keeps itself.
package certs
