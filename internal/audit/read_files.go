package audit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// backupStamp is the time that lumberjack puts into a backup's name, between the base and the extension.
const backupStamp = "2006-01-02T15-04-05.000"

// FileState says what an audit file and its backups held.
type FileState struct {
	// Readable is false for a pipe or a device, which keeps nothing.
	Readable bool
	// Rotated means that there are as many backups as are ever kept, so that older ones may have been deleted.
	Rotated bool
	Damaged int
}

// ReadFiles calls each for the records in an audit file and its backups, oldest file first.
func ReadFiles(name string, each func(Record) error) (FileState, error) {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return FileState{}, err
	}
	names, err := backupsOf(name)
	if err != nil {
		return FileState{}, err
	}
	state := FileState{Readable: true, Rotated: len(names) >= backups}

	// All are opened before any is read, so that a rotation meanwhile hides nothing.
	var files []*os.File
	for _, name := range append(names, name) {
		file, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return state, err
		}
		defer file.Close()
		files = append(files, file)
	}
	for _, file := range files {
		counts, err := Read(file, each)
		state.Damaged += counts.Damaged
		if err != nil {
			return state, err
		}
	}
	return state, nil
}

func backupsOf(name string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Dir(name))
	extension := filepath.Ext(name)
	var names []string
	for _, entry := range entries {
		stamp, ours := strings.CutPrefix(entry.Name(), strings.TrimSuffix(filepath.Base(name), extension)+"-")
		if _, err := time.Parse(backupStamp, strings.TrimSuffix(stamp, extension)); ours && err == nil {
			names = append(names, filepath.Join(filepath.Dir(name), entry.Name()))
		}
	}
	return names, err
}
