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
	// Keep and Delete name every file of the place, by what Prune does to it.
	Keep   []string `json:"keep"`
	Delete []string `json:"delete"`
	// Prune holds the command to run, if anything is to go: on this node, or for S3 on any one server.
	Prune []string `json:"prune,omitempty"`
}

// Survey groups snapshots, and marks those beyond the newest few of their series. serverVersion is the API server's,
// such as v1.31.4+rke2r1, and decides how the commands are spelled.
func Survey(all []Snapshot, retention int, serverVersion string) Inventory {
	byPlace := map[string]*Place{}
	for _, snapshot := range all {
		name := cmp.Or(snapshot.bucket, snapshot.Node)
		if byPlace[name] == nil {
			byPlace[name] = &Place{Name: name, S3: snapshot.bucket != "", Keep: []string{}, Delete: []string{}}
		}
		byPlace[name].Snapshots = append(byPlace[name].Snapshots, snapshot)
	}
	places := slices.SortedFunc(maps.Values(byPlace), func(a, b *Place) int {
		// A node's bucket is empty, so nodes sort before S3.
		return cmp.Or(strings.Compare(a.Snapshots[0].bucket, b.Snapshots[0].bucket), strings.Compare(a.Name, b.Name))
	})

	inventory := Inventory{Retention: retention, Places: []Place{}}
	tool := detect(serverVersion, all)
	// A delete that reaches S3 takes that name from the node's disk too, and the other way round. So that the commands
	// do the same whichever they reach, a name that any place keeps is deleted nowhere.
	kept := map[string]bool{}
	for _, place := range places {
		place.addKept(kept, retention)
	}
	for _, place := range places {
		slices.SortFunc(place.Snapshots, func(a, b Snapshot) int {
			return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.Name, b.Name))
		})
		place.measureGrowth()
		place.markBeyond(kept)
		if len(place.Delete) > 0 {
			place.Prune = []string{tool.deleteCommand(place.Delete, place.S3)}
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

// stored returns the snapshots that have a file.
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

// seriesName splits NAME-NODE-UNIXTIME. The node is taken from here, since in S3 a snapshot's nodeName is just "s3". It
// does not match a name that a command would take for a flag or a path, or that cannot be printed as it is.
var seriesName = regexp.MustCompile(`^([^-/\pC\pZ](?:[^/\pC\pZ]| )*)-(\d{10})(?:\.zip)?$`)

// addKept adds the newest few of each series, which is one name from one node, and every file that is in no series.
// Counting a bucket's files together, as prune does, would keep several nodes' copies of one moment and nothing older.
func (p *Place) addKept(kept map[string]bool, retention int) {
	bySeries := map[string][]string{}
	for _, snapshot := range p.stored() {
		if parts := seriesName.FindStringSubmatch(snapshot.Name); parts != nil {
			bySeries[parts[1]] = append(bySeries[parts[1]], snapshot.Name)
		} else {
			kept[snapshot.Name] = true
		}
	}
	for _, names := range bySeries {
		// They differ only in their time. One file can have two objects for a while, and must not count twice.
		names = slices.Compact(slices.Sorted(slices.Values(names)))
		for _, name := range names[max(0, len(names)-retention):] {
			kept[name] = true
		}
	}
}

func (p *Place) markBeyond(kept map[string]bool) {
	for _, snapshot := range p.stored() {
		snapshot.BeyondRetention = !kept[snapshot.Name]
		if snapshot.BeyondRetention {
			p.Delete = append(p.Delete, snapshot.Name)
		} else {
			p.Keep = append(p.Keep, snapshot.Name)
		}
	}
}
