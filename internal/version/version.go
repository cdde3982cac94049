// Package version names the running build.
package version

import "runtime/debug"

// stamped is set by the linker in release builds.
var stamped string

// String returns the release version, the module version of a `go install`, or "dev".
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
