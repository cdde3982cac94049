// Package dedupe tells what a write to a Kubernetes object really changes.
//
// It takes the raw JSON of the stored and the incoming object, and rules that say what its fields mean. It
// gives the write's class, the paths that differ, a fingerprint of each state, and the patch that undoes the write.
// Nothing is decoded that need only be compared, numbers are compared as text, and no value leaves the package except
// in that patch.
package dedupe
