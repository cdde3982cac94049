package snapshots

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Inventory is every snapshot, by where it is stored.
type Inventory struct {
	Retention int     `json:"retention"`
	Places    []Place `json:"places"`
	Totals
	Notes []string `json:"notes,omitempty"`
}

// Totals sums snapshots. Failed ones count in Failed alone.
type Totals struct {
	Count       int   `json:"count"`
	Failed      int   `json:"failed"`
	Bytes       int64 `json:"bytes"`
	BeyondCount int   `json:"beyondRetentionCount"`
	BeyondBytes int64 `json:"beyondRetentionBytes"`
}

// Place is one node's disk, or one S3 folder.
type Place struct {
	Name string `json:"name"`
	S3   bool   `json:"s3"`
	Totals
	// GrowthBytes is the newest snapshot's size less the oldest's that was packed in the same way.
	GrowthBytes int64 `json:"growthBytes"`
	// Snapshots come oldest first.
	Snapshots []Snapshot `json:"snapshots"`
	// Prune holds the commands to run: on this node, or for S3 on any one server.
	Prune []string `json:"prune,omitempty"`
}

// Survey groups snapshots, and marks those that pruning to retention would delete. serverVersion is the API server's,
// such as v1.31.4+rke2r1, and decides how the commands are spelled.
func Survey(all []Snapshot, retention int, serverVersion string) Inventory {
	byPlace := map[string]*Place{}
	for _, snapshot := range all {
		name := cmp.Or(snapshot.bucket, snapshot.Node)
		if byPlace[name] == nil {
			byPlace[name] = &Place{Name: name, S3: snapshot.bucket != ""}
		}
		byPlace[name].Snapshots = append(byPlace[name].Snapshots, snapshot)
	}
	places := slices.SortedFunc(maps.Values(byPlace), func(a, b *Place) int {
		// A node has no bucket, so nodes come first.
		return cmp.Or(strings.Compare(a.Snapshots[0].bucket, b.Snapshots[0].bucket), strings.Compare(a.Name, b.Name))
	})

	inventory := Inventory{Retention: retention, Places: []Place{}}
	tool := detect(serverVersion, all)
	for _, place := range places {
		slices.SortFunc(place.Snapshots, func(a, b Snapshot) int {
			return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.Name, b.Name))
		})
		place.measureGrowth()
		for _, prefix := range place.markBeyond(retention) {
			place.Prune = append(place.Prune, tool.prune(prefix, retention, place.S3))
		}
		for _, snapshot := range place.Snapshots {
			place.add(snapshot)
			inventory.add(snapshot)
		}
		inventory.Places = append(inventory.Places, *place)
	}
	if inventory.BeyondCount > 0 {
		inventory.Notes = tool.notes()
	}
	return inventory
}

func (t *Totals) add(snapshot Snapshot) {
	if snapshot.Failed {
		t.Failed++
		return
	}
	t.Count++
	t.Bytes += snapshot.Bytes
	if snapshot.BeyondRetention {
		t.BeyondCount++
		t.BeyondBytes += snapshot.Bytes
	}
}

// stored returns the snapshots that have a file, oldest first.
func (p *Place) stored() []*Snapshot {
	var stored []*Snapshot
	for i := range p.Snapshots {
		if !p.Snapshots[i].Failed {
			stored = append(stored, &p.Snapshots[i])
		}
	}
	return stored
}

func (p *Place) measureGrowth() {
	first, previous := map[bool]int64{}, map[bool]int64{}
	for _, snapshot := range p.stored() {
		packed := strings.HasSuffix(snapshot.Name, ".zip")
		if before, ok := previous[packed]; ok {
			snapshot.GrowthBytes = new(snapshot.Bytes - before)
		} else {
			first[packed] = snapshot.Bytes
		}
		previous[packed] = snapshot.Bytes
		p.GrowthBytes = snapshot.Bytes - first[packed]
	}
}

// markBeyond does as prune does: of the files whose names start with a prefix, all but the newest few go. It returns
// the prefixes that have something to prune. A prefix that another one covers, as on-demand covers on-demand-upgrade,
// is not pruned apart from it.
func (p *Place) markBeyond(retention int) []string {
	stored := p.stored()
	var prefixes, pruned []string
	for _, snapshot := range stored {
		prefixes = append(prefixes, baseName(snapshot))
	}
	slices.Sort(prefixes)

	covering := ""
	for _, prefix := range prefixes {
		if prefix == "" || covering != "" && strings.HasPrefix(prefix, covering) {
			continue
		}
		covering = prefix
		series := slices.DeleteFunc(slices.Clone(stored), func(s *Snapshot) bool { return !strings.HasPrefix(s.Name, prefix) })
		if len(series) > retention {
			pruned = append(pruned, prefix)
			for _, snapshot := range series[:len(series)-retention] {
				snapshot.BeyondRetention = true
			}
		}
	}
	return pruned
}

var stamp = regexp.MustCompile(`-\d+(\.zip)?$`)

// baseName takes NAME from NAME-NODE-UNIXTIME. A renamed node, or S3, may not say what NODE was.
func baseName(snapshot *Snapshot) string {
	name := stamp.ReplaceAllString(snapshot.Name, "")
	if base, ok := strings.CutSuffix(name, "-"+snapshot.Node); ok {
		return base
	}
	for _, usual := range []string{"etcd-snapshot", "on-demand"} {
		if strings.HasPrefix(name, usual+"-") {
			return usual
		}
	}
	return name
}
