package fleet

import "github.com/bundleguard/bundleguard/dedupe"

// ReadyHash covers what the Ready condition says. A GitRepo copies that from the stored status of one of its Bundles.
func ReadyHash(doc *dedupe.Document) uint64 { return hashConditions(doc, isReady, "status", "message") }
