package check

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// compressFrom is the size of a Bundle from which Fleet's CLI compresses every file in it.
const compressFrom = 1_000_000

// judgeRelease looks ahead to the clusters. Helm keeps each release in one Secret there, which can overflow for a
// Bundle that is far below every limit here.
func (o *Object) judgeRelease(all files) {
	for _, set := range all.deployed() {
		if len(set) > 0 {
			o.ReleaseBytes = max(o.ReleaseBytes, releaseSize(set))
		}
	}
	// The estimate renders no template, so it warns a little early.
	if o.ReleaseBytes < corev1.MaxSecretSize*9/10 {
		return
	}
	outcome := "Once it is over that, the install fails"
	if o.ReleaseBytes > corev1.MaxSecretSize {
		outcome = "So the install will fail"
	}
	o.find(Large, "Its Helm release would take about %s. "+
		"Helm keeps the files and the rendered manifest together in one Secret of at most %s. "+
		"%s on every cluster, whose API server refuses the Secret with a 422 (data: Too long). "+
		"Split it, or keep data that does not compress out of it.",
		printers.Bytes(o.ReleaseBytes), printers.Bytes(corev1.MaxSecretSize), outcome)
}

// releaseSize estimates a release, which holds each file of the chart in base64 and then the manifest as text. A
// template is taken to render to its own text. Helm leaves a subchart's files out, and a chart's CRDs out of the
// manifest.
func releaseSize(set files) int64 {
	var chart, manifest [][]byte
	isChart := slices.ContainsFunc(set.names(), func(name string) bool { return path.Base(name) == "Chart.yaml" })
	for _, name := range set.names() {
		if !isChart || !inSubchart(set, name) {
			chart = append(chart, base64.StdEncoding.AppendEncode(nil, set[name]))
		}
		if !isChart || strings.Contains("/"+name, "/templates/") {
			text, _ := json.Marshal(string(set[name])) // Text always encodes.
			manifest = append(manifest, text)
		}
	}
	return packedSize(append(chart, manifest...)...)
}

func inSubchart(set files, name string) bool {
	for dir := path.Dir(name); dir != path.Dir(dir); dir = path.Dir(dir) {
		if path.Base(dir) == "charts" && set[path.Join(path.Dir(dir), "Chart.yaml")] != nil {
			return true
		}
	}
	return false
}

// explainCompression gives the size on the other side of Fleet's threshold, since a Bundle that grows past it gets
// smaller.
func (o *Object) explainCompression(resources []file, all files) {
	plain, packed, allPacked := o.Size, o.Size, true
	for _, f := range resources {
		content := all[f.Name]
		if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
			continue // Fleet always compresses a binary file.
		}
		asStored := encodedSize(f)
		plain += encodedSize(file{Name: f.Name, Content: string(content)}) - asStored
		if f.Encoding != compressed {
			packed += encodedSize(file{Name: f.Name, Encoding: compressed}) + packedSize(content) - asStored
			allPacked = false
		}
	}
	switch {
	case allPacked && plain >= compressFrom && plain > o.Size:
		o.UncompressedSize = plain
		o.Notes = append(o.Notes, fmt.Sprintf("Fleet compressed its files, since it takes %s without that, "+
			"and Fleet compresses from 1,000,000 bytes. "+
			"If it shrinks below that, it is stored uncompressed, at up to %s.", printers.Bytes(plain),
			printers.Bytes(compressFrom)))
	case !allPacked && o.Verdict != OK && packed < o.Size*9/10:
		o.CompressedSize = packed
		o.Notes = append(o.Notes, fmt.Sprintf("Compressed, it would take about %s. "+
			"Fleet compresses a Bundle only from 1,000,000 bytes, so a larger one can end up smaller. "+
			"`fleet apply --compress` asks for that at any size; a GitRepo cannot, as of Fleet v0.16.1.",
			printers.Bytes(packed)))
	}
}

func encodedSize(f file) int64 {
	text, _ := json.Marshal(f) // Text always encodes.
	return int64(len(text))
}
