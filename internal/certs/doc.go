// Package certs provides the hooks' serving certificate, from files or from a CA that the guard keeps itself,
// and keeps the webhook configurations' caBundle in step with it.
//
// A change of CA fails no call because of two rules. A replica adds a CA to the caBundle at once, but serves from
// it only after it has seen it there for the overlap. And it removes a CA that it has no use for only after
// several overlaps, by when no other replica has a use for it either.
package certs
