package cause

import "slices"

// Known returns every cause that can be named, each followed by its variants. Those hold only what differs.
func Known() (causes []Cause) {
	for _, r := range append(slices.Clone(knownCauses[:]), pileUp) {
		causes = append(causes, r.Cause)
		for _, v := range r.variants {
			causes = append(causes, v.Cause)
		}
	}
	return append(causes, comeAndGo, manyTimestamps)
}
