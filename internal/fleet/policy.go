package fleet

import "github.com/bundleguard/bundleguard/dedupe"

// Treatment is something that the guard may do to a write, other than let it pass. Several combine with |.
type Treatment uint8

// The treatments.
const (
	// Absorb answers with success and stores nothing.
	Absorb Treatment = 1 << iota
	// Defer does the same, and wakes the writer later.
	Defer
	// Throttle answers 429, for a writer that will try again.
	Throttle
	// Refuse answers 413 to an object that outgrows its size limit.
	Refuse
)

// Policy says what may become of each class of write. A class that it does not name passes.
type Policy map[dedupe.Class]Treatment

// Allows reports whether a write of that class may get one of the treatments.
func (p Policy) Allows(class dedupe.Class, treatments Treatment) bool {
	return p[class]&treatments != 0
}

// Patches reports whether these writes must be sent to the mutating hook, since only that can answer with a patch.
func (p Policy) Patches() bool { return p.Allows(dedupe.Noise, Absorb) }
