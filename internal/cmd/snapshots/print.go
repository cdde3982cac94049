package snapshots

import (
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print lists the snapshots, sums them by place, and gives the commands that delete those beyond retention.
func (inv Inventory) Print(page *printers.Page, wide bool) {
	if len(inv.Places) == 0 {
		page.Linef("No snapshots found.")
		return
	}
	inv.printSnapshots(page, wide)
	page.Gap()
	inv.printPlaces(page)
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

func (inv Inventory) printSnapshots(page *printers.Page, wide bool) {
	type row struct {
		place string
		Snapshot
	}
	var rows []row
	for _, place := range inv.Places {
		for _, snapshot := range place.Snapshots {
			rows = append(rows, row{place.Name, snapshot})
		}
	}
	page.Table("", printers.Table(rows, func(r row) []printers.Column {
		size, growth, state := printers.Bytes(r.Bytes), "", "keep"
		if r.GrowthBytes != nil {
			growth = printers.Growth(*r.GrowthBytes)
		}
		if r.Failed {
			size, state = "", "failed"
		} else if r.BeyondRetention {
			state = "beyond retention"
		}
		return []printers.Column{
			printers.TextColumn("PLACE", r.place),
			printers.TextColumn("NAME", r.Name),
			printers.TextColumn("CREATED", printers.Time(r.Created)),
			printers.TextColumn("SIZE", size),
			printers.TextColumn("GROWTH", growth),
			printers.TextColumn("STATE", state),
			printers.TextColumn("LOCATION", r.Location).If(wide),
		}
	}))
}

func (inv Inventory) printPlaces(page *printers.Page) {
	type row struct {
		name, growth string
		Totals
	}
	var rows []row
	for _, place := range inv.Places {
		rows = append(rows, row{place.Name, printers.Growth(place.GrowthBytes), place.Totals})
	}
	rows = append(rows, row{name: "all", Totals: inv.Totals})
	page.Table("", printers.Table(rows, func(r row) []printers.Column {
		return []printers.Column{
			printers.TextColumn("PLACE", r.name),
			printers.NumberColumn("SNAPSHOTS", r.Count),
			printers.NumberColumn("FAILED", r.Failed),
			printers.BytesColumn("TOTAL", r.Bytes),
			printers.TextColumn("OLDEST-TO-NEWEST", r.growth),
			printers.NumberColumn("BEYOND-RETENTION", r.BeyondCount),
			printers.BytesColumn("WOULD-FREE", r.BeyondBytes),
		}
	}))
}
