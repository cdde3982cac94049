package check

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/printers"
)

const fleetignore = ".fleetignore"

// These follow internal/bundlereader/loaddirectory.go in Fleet v0.16.1.
var (
	wholeFolder   = regexp.MustCompile(`^.+/\*`)
	trailingSpace = regexp.MustCompile(`([^\\])\s+$`)
)

// ignores reports whether Fleet leaves an entry out for a line. Unlike Git, Fleet compares a line with the entry's own
// name alone, so one with a slash matches nothing. The one exception is FOLDER/*.
func ignores(line string, entry fs.DirEntry) bool {
	if wholeFolder.MatchString(line) {
		return entry.IsDir() && entry.Name() == strings.TrimSuffix(line, "/*")
	}
	matches, _ := path.Match(line, entry.Name()) // A bad pattern fails Fleet's own build.
	return matches
}

func ignoreLines(text string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		line = trailingSpace.ReplaceAllString(strings.TrimSuffix(line, "\r"), "$1")
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

// unmatchedLines are those of one .fleetignore that leave nothing out of a Bundle.
type unmatchedLines struct {
	file  string
	lines []string
	// skippedBundle means that a folder below the file is a Bundle of its own, for which Fleet does not read the file.
	skippedBundle bool
}

// findUnmatchedLines reads every .fleetignore from top down. inBundle means that top is in a Bundle even if it has no
// fleet.yaml.
func findUnmatchedLines(files fs.FS, top string, inBundle bool) (found []unmatchedLines) {
	inBundle = inBundle || hasFleetFile(files, top)
	// Fleet's own build reports what cannot be read.
	text, _ := fs.ReadFile(files, path.Join(top, fleetignore))
	if u := matchLines(files, top, ignoreLines(string(text)), inBundle); len(u.lines) > 0 {
		found = append(found, u)
	}
	entries, _ := fs.ReadDir(files, top)
	for _, entry := range entries {
		if entry.IsDir() && !isHidden(entry) {
			found = append(found, findUnmatchedLines(files, path.Join(top, entry.Name()), inBundle)...)
		}
	}
	return found
}

// matchLines tries the lines of a folder's .fleetignore on everything below that folder.
func matchLines(files fs.FS, folder string, lines []string, inBundle bool) unmatchedLines {
	u := unmatchedLines{file: path.Join(folder, fleetignore), lines: lines}
	_ = fs.WalkDir(files, folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case len(u.lines) == 0:
			return fs.SkipAll
		case err != nil || name == folder:
			return nil
		case entry.IsDir() && !inBundle && hasFleetFile(files, name):
			u.skippedBundle = true
			return fs.SkipDir
		}
		u.lines = slices.DeleteFunc(u.lines, func(line string) bool { return ignores(line, entry) })
		if entry.IsDir() && isHidden(entry) {
			return fs.SkipDir
		}
		return nil
	})
	return u
}

func isHidden(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), ".") }

func hasFleetFile(files fs.FS, folder string) bool {
	return slices.ContainsFunc([]string{"fleet.yaml", "fleet.yml"}, func(name string) bool {
		_, err := fs.Stat(files, path.Join(folder, name))
		return err == nil
	})
}

// hasLooseManifests reports whether a folder holds YAML that no fleet.yaml covers. Fleet then makes a Bundle of the
// whole path.
func hasLooseManifests(files fs.FS, folder string) bool {
	if hasFleetFile(files, folder) {
		return false
	}
	entries, _ := fs.ReadDir(files, folder) // Fleet's own build reports what cannot be read.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if entry.IsDir() {
			return hasLooseManifests(files, path.Join(folder, entry.Name()))
		}
		return path.Ext(entry.Name()) == ".yaml" || path.Ext(entry.Name()) == ".yml"
	})
}

func (u unmatchedLines) note() string {
	const most = 20
	var quoted []string
	for _, line := range u.lines[:min(most, len(u.lines))] {
		quoted = append(quoted, fmt.Sprintf("%.100q", line))
	}
	if len(u.lines) > most {
		quoted = append(quoted, fmt.Sprint(len(u.lines)-most, " more"))
	}
	text := fmt.Sprintf("In %s, nothing matches %s.", u.file, printers.List(quoted))
	if slices.ContainsFunc(u.lines, func(line string) bool { return strings.Contains(line, "/") }) {
		text += " Unlike Git, Fleet compares a line with the name of each file or folder, and not with its path, " +
			"so the files stay in the Bundle. Write NAME, or FOLDER/*, with no other slash."
	}
	if u.skippedBundle {
		text += " A folder that has a fleet.yaml needs its own .fleetignore: Fleet reads none from above it."
	}
	return text
}
