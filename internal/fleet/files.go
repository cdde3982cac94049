package fleet

import (
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// File is one of a Bundle's files, with the bytes that its content takes in the object.
type File struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// LargestFiles returns up to n of a Bundle's files, largest first.
func LargestFiles(bundle *dedupe.Document, n int) []File {
	var files []File
	for _, resource := range rawjson.All(rawjson.Get(bundle.Field("spec"), "resources")) {
		size := int64(max(0, len(rawjson.Get(resource, "content"))-len(`""`)))
		at := slices.IndexFunc(files, func(file File) bool { return file.Bytes < size })
		if at < 0 {
			at = len(files)
		}
		if at < n {
			files = slices.Insert(files, at, File{Name: text(resource, "name"), Bytes: size})
			files = files[:min(n, len(files))]
		}
	}
	return files
}
