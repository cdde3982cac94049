// Package certs provides the hooks' serving certificate, from files or from a CA that the guard keeps itself,
// and keeps the webhook configurations' caBundle in step with it.
//
// Two rules keep a change of CA from failing any call. A replica adds a new CA to the caBundle at once, but serves from
// it only once the caBundle has held it for Cluster.Overlap. A replica removes a CA only after it has not needed it for
// several overlaps, so that the other replicas have stopped using it too.
package certs
