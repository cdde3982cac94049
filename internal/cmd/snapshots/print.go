package snapshots

import (
	"strconv"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print lists the snapshots, sums them by place, and gives the commands that delete those beyond retention.
func (inv Inventory) Print(page *printers.Page, wide bool) {
	if len(inv.Places) == 0 {
		page.Linef("No snapshots found.")
		return
	}
	inv.printFiles(page, wide)
	page.Gap()

	row := func(name string, t Totals, growth string) []string {
		return []string{
			name,
			strconv.Itoa(t.Count),
			strconv.Itoa(t.Failed),
			printers.Bytes(t.Bytes),
			growth,
			strconv.Itoa(t.BeyondCount),
			printers.Bytes(t.BeyondBytes),
		}
	}
	rows := [][]string{{"PLACE", "SNAPSHOTS", "FAILED", "TOTAL", "OLDEST-TO-NEWEST", "BEYOND-RETENTION", "WOULD-FREE"}}
	for _, place := range inv.Places {
		rows = append(rows, row(place.Name, place.Totals, printers.Growth(place.GrowthBytes)))
	}
	page.Table("", append(rows, row("all", inv.Totals, "")))
	page.Gap()

	if inv.BeyondCount == 0 {
		page.Linef("Nothing is beyond a retention of %d.", inv.Retention)
		return
	}
	page.Linef("Nothing was deleted. To keep the newest %d of each name from each node:", inv.Retention)
	for _, place := range inv.Places {
		for _, command := range place.Prune {
			where := "on " + place.Name
			if place.S3 {
				where = "for " + place.Name + ", on any one server"
			}
			page.Gap()
			page.Linef("  # %s: deletes %d, and keeps", where, len(place.Delete))
			for _, name := range place.Keep {
				page.Linef("  #   %s", name)
			}
			page.Linef("  %s", command)
		}
	}
	page.Gap()
	for _, note := range inv.Notes {
		page.Prose("", note)
	}
}

func (inv Inventory) printFiles(page *printers.Page, wide bool) {
	rows := [][]string{{"PLACE", "NAME", "CREATED", "SIZE", "GROWTH", "STATE", "LOCATION"}}
	for _, place := range inv.Places {
		for _, snapshot := range place.Snapshots {
			size, growth, state := printers.Bytes(snapshot.Bytes), "", "keep"
			if snapshot.GrowthBytes != nil {
				growth = printers.Growth(*snapshot.GrowthBytes)
			}
			if snapshot.Failed {
				size, state = "", "failed"
			} else if snapshot.BeyondRetention {
				state = "beyond retention"
			}
			rows = append(
				rows,
				[]string{
					place.Name,
					snapshot.Name,
					printers.Time(snapshot.Created),
					size,
					growth,
					state,
					snapshot.Location,
				},
			)
		}
	}
	if !wide {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	page.Table("", rows)
}
