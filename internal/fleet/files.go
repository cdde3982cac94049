package fleet

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// downloads is where Fleet puts a chart that it fetches, in a folder named by a hash of the chart, repo and version.
const downloads = ".chart/"

// maxFiles bounds the memory that one object can claim. A Bundle with more real files does not fit in etcd.
const maxFiles = 1 << 15

// File is one of a Bundle's files, with the bytes that its content takes in the object.
type File struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	// Encoding is base64+gz for a file that Fleet has packed, whose Bytes are then not its size on disk.
	Encoding string `json:"encoding,omitempty"`
}

// ShortName cuts the hash in a downloaded file's name to eight digits, which still tell two charts apart.
func (f File) ShortName() string {
	rest, downloaded := strings.CutPrefix(f.Name, downloads)
	if hash, below, ok := strings.Cut(rest, "/"); downloaded && ok {
		return downloads + hash[:min(len(hash), 8)] + "/" + below
	}
	return f.Name
}

// Folder is a total over files, with their names and the JSON around them.
type Folder struct {
	Name  string `json:"name"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
}

// Contents say where an object's bytes are. Each list has its largest entry first.
type Contents struct {
	// Charts count all that lies below a Chart.yaml, subcharts too. Folders count only the files directly in them.
	Charts, Folders []Folder
	Files           []File
	// Own are the bytes of the files from the repo, and Downloaded those of the charts that Fleet fetched.
	Own, Downloaded int64
	// Encoded are the bytes of base64 among them.
	Encoded int64
	// Values are the bytes of all Helm values, and DeployedValues the most that one cluster can get.
	Values, DeployedValues int64

	size int64
}

// ContentsOf totals a Bundle or a BundleDeployment.
func ContentsOf(doc *dedupe.Document) Contents {
	spec := doc.Field("spec")
	c := Contents{size: int64(doc.Size())}
	c.addValues(spec)

	folders, charts := map[string]Folder{}, map[string]bool{}
	for _, resource := range rawjson.All(rawjson.Get(spec, "resources")) {
		if len(c.Files) == maxFiles {
			break
		}
		file := File{
			Name:     rawjson.Name(rawjson.Get(resource, "name")),
			Bytes:    int64(max(0, len(rawjson.Get(resource, "content"))-len(`""`))),
			Encoding: rawjson.Name(rawjson.Get(resource, "encoding")),
		}
		c.Files = append(c.Files, file)
		folder, bytes := path.Dir(file.ShortName()), int64(len(resource)+len(","))
		addTo(folders, folder, 1, bytes)
		if path.Base(file.Name) == "Chart.yaml" {
			charts[folder] = true
		}
		if strings.HasPrefix(file.Name, downloads) {
			c.Downloaded += bytes
		} else {
			c.Own += bytes
		}
		if strings.HasPrefix(file.Encoding, "base64") {
			c.Encoded += file.Bytes
		}
	}
	slices.SortStableFunc(c.Files, func(a, b File) int { return cmp.Compare(b.Bytes, a.Bytes) })
	c.Folders, c.Charts = largestFirst(folders), largestFirst(totalByChart(folders, charts))
	return c
}

func (c *Contents) addValues(spec []byte) {
	values := func(options []byte) int64 { return int64(len(rawjson.Get(options, "helm", "values"))) }
	var largestTarget int64
	for _, target := range rawjson.All(rawjson.Get(spec, "targets")) {
		c.Values, largestTarget = c.Values+values(target), max(largestTarget, values(target))
	}
	c.Values += values(spec) + values(rawjson.Get(spec, "options")) + values(rawjson.Get(spec, "stagedOptions"))
	c.DeployedValues = values(spec) + largestTarget
}

func addTo(totals map[string]Folder, name string, files int, bytes int64) {
	totals[name] = Folder{Name: name, Files: totals[name].Files + files, Bytes: totals[name].Bytes + bytes}
}

// totalByChart gives each folder to the outermost chart above it. A download is never part of the chart in the repo.
func totalByChart(folders map[string]Folder, charts map[string]bool) map[string]Folder {
	totals := map[string]Folder{}
	for name, folder := range folders {
		chart := ""
		for dir := name; dir+"/" != downloads; dir = path.Dir(dir) {
			if charts[dir] {
				chart = dir
			}
			if dir == path.Dir(dir) {
				break
			}
		}
		if chart != "" {
			addTo(totals, chart, folder.Files, folder.Bytes)
		}
	}
	return totals
}

func largestFirst(totals map[string]Folder) []Folder {
	return slices.SortedFunc(maps.Values(totals), func(a, b Folder) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
}

// WaysOut lists Fleet's remedies that reach a tenth of the object or more. For a kind that is not Fleet's, it gives
// the kind's own.
func (c *Contents) WaysOut(kind *Kind) []string {
	var otherCharts int64
	for _, chart := range c.Charts[min(1, len(c.Charts)):] {
		otherCharts += chart.Bytes
	}
	var ways []string
	for _, remedy := range []struct {
		reaches int64
		text    string
	}{
		{otherCharts, "keep one chart, in one version, in each Bundle"},
		// Fleet reads .fleetignore as it walks a folder, and a download is a folder of its own.
		{c.Own, "list unneeded files in .fleetignore"},
		{c.Values, "move large Helm values into a ConfigMap or Secret, with helm.valuesFrom"},
		{c.Downloaded, "deploy the chart with a HelmOp (Fleet v0.13 and later)"},
		{c.Own + c.Downloaded, "use OCI storage (Fleet v0.13 and later)"},
	} {
		if 10*remedy.reaches >= c.size {
			ways = append(ways, remedy.text)
		}
	}
	if kind.Group != Group {
		return slices.Clone(kind.WaysOut)
	}
	return ways
}
