package check

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/internal/manifest"
)

// compressed is the encoding of a file that Fleet has gzipped.
const compressed = "base64+gz"

// file is one entry of a Bundle's spec.resources.
type file struct {
	Name     string `json:"name"`
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty"`
}

// files are a Bundle's files as they are on disk, by name.
type files map[string][]byte

func resourcesOf(bundle *unstructured.Unstructured) (resources []file) {
	listed, _, _ := unstructured.NestedFieldNoCopy(bundle.Object, "spec", "resources")
	text, _ := json.Marshal(listed)      // What was decoded from JSON always encodes.
	_ = json.Unmarshal(text, &resources) // The API server refuses an entry of another shape.
	return resources
}

// unpack decodes the files, up to as many bytes in all as one input may hold. What cannot be decoded is cut short.
func unpack(resources []file) files {
	all, left := files{}, int64(manifest.MaxBytes)
	for _, f := range resources {
		var content io.Reader = strings.NewReader(f.Content)
		if strings.HasPrefix(f.Encoding, "base64") {
			content = base64.NewDecoder(base64.StdEncoding, content)
		}
		if f.Encoding == compressed {
			var err error
			content, err = gzip.NewReader(content)
			if err != nil {
				continue
			}
		}
		all[f.Name], _ = io.ReadAll(io.LimitReader(content, left))
		left -= int64(len(all[f.Name]))
	}
	return all
}

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

// differing names the files that only one side has, or that differ.
func (f files) differing(other files) []string {
	names := slices.Concat(f.names(), other.names())
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		a, here := f[name]
		b, there := other[name]
		return here == there && bytes.Equal(a, b)
	})
}

// deployed returns each set of files that one cluster can get: each chart with all below it, or else the manifests.
func (f files) deployed() (sets []files) {
	charts, manifests := map[string]files{}, files{}
	for name, content := range f {
		chart := ""
		for dir := name; dir != path.Dir(dir); {
			dir = path.Dir(dir)
			if f[path.Join(dir, "Chart.yaml")] != nil {
				chart = dir
			}
		}
		if chart != "" {
			if charts[chart] == nil {
				charts[chart] = files{}
			}
			charts[chart][name] = content
		} else if isManifest(name) {
			manifests[name] = content
		}
	}
	return append(slices.Collect(maps.Values(charts)), manifests)
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

var kindLine = regexp.MustCompile(`(?m)^"?kind"?:`)

// objects guesses how many objects one cluster gets. It renders no template, so each counts once.
func (f files) objects() (most int) {
	for _, set := range f.deployed() {
		n := 0
		for _, content := range set {
			n += len(kindLine.FindAllIndex(content, -1))
		}
		most = max(most, n)
	}
	return most
}

// packedSize is the size of some texts as one gzip in base64, which is how Fleet and Helm store them.
func packedSize(texts ...[]byte) int64 {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	for _, text := range texts {
		_, _ = w.Write(text) // A buffer takes everything.
	}
	_ = w.Close()
	return int64(base64.StdEncoding.EncodedLen(packed.Len()))
}
